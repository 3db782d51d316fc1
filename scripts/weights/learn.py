"""Learning the scorer's weights with JAX, through the forward pass that `locate` runs in numpy."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from examples import Rows

from binloc.core.answers.posterior import RADIUS_SHARE, widened
from binloc.core.models.scorer import CLASSES, Scorer
from binloc.core.models.scorer_inputs import MIRROR

type Weights = dict[str, Any]
# The widths of the window's encoder, the direction's encoder and its output, and the two layers of a pair.
WINDOW, DIRECTION, EMBEDDING, PAIR, PAIR_2 = 256, 96, 48, 32, 32
BATCH, LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 256, 2e-3, 0.3, 0.05
INPUT_DROPOUT = 0.03
# What the verdicts count for in the loss, beside the direction.
VERDICT_WEIGHT = 1.0
# The cost of giving bands different alphas. The concentrations already fit measured rooms well.
ALPHA_SPREAD_WEIGHT = 0.02
# The shares of false alarms: of scenes with no source, of lone still sources, and of those within reach.
FALSE_SOURCES = 0.04
FALSE_ALARMS = {"several": 0.01, "moving": 0.005, "outside": 0.018}
# Keeps the radius from following the few heads that it is fitted on.
RADIUS_RIDGE = 0.005


def initial(rows: Rows, directions: np.ndarray, cones: np.ndarray, rng: np.random.Generator) -> Weights:
    inputs, cues, parts = rows["inputs"].shape[1], rows["cues"].shape[1], rows["fine"].shape[2]
    layers = {
        "window_1": (inputs, WINDOW, 1),
        "window_2": (WINDOW, WINDOW, 1),
        "alpha": (WINDOW, 1 + parts, 0.1),
        "imbalance": (WINDOW, parts - 1, 0.1),
        "verdicts": (WINDOW, len(CLASSES) + 5, 0.1),
        "direction_1": (directions.shape[1], DIRECTION, 2),
        "direction_2": (DIRECTION, EMBEDDING, 1),
        "trust": (WINDOW, cues, 0.3),
        "cue_shift": (WINDOW, cues, 0.1),
        "match": (WINDOW, EMBEDDING, 1),
        "shift": (WINDOW, PAIR, 0.5),
        "pair_shift": (WINDOW, PAIR_2, 0.5),
    }
    matrices = {"quadratic": (cues, PAIR, 0.3), "linear": (cues, PAIR, 1), "embedding": (EMBEDDING, PAIR, 1)}
    matrices |= layers | {"pair": (PAIR, PAIR_2, 1)}
    weights = {
        name: rng.normal(0, scale / rows**0.5, (rows, columns))
        for name, (rows, columns, scale) in matrices.items()
    }
    weights |= {f"{name}_bias": np.zeros(columns) for name, (_, columns, _) in layers.items()}
    weights |= {"cue_scale": np.ones(cues), "score": rng.normal(0, 0.05, PAIR_2), "skip": np.zeros(PAIR)}
    weights["alpha_bias"][0], weights["verdicts_bias"][-2], weights["cones"] = -2, 3.5, cones
    return {name: jnp.asarray(values, jnp.float32) for name, values in weights.items()}


def dropped(values: Any, key: Any, share: float) -> Any:
    if key is None:
        return values
    return (
        values
        * jax.random.bernoulli(jax.random.fold_in(key, values.shape[1]), 1 - share, values.shape)
        / (1 - share)
    )


def scores(weights: Weights, batch: Rows, directions: Any, key: Any = None) -> tuple[Any, Any]:
    """The log likelihood (N, candidates), and the windows' encoding, with `outside` complete.

    With a `key`, some of it is dropped.
    """
    scorer = Scorer(weights, jnp, jnp.matmul)
    encoding, cues = (
        scorer.encode(dropped(batch["inputs"], key, INPUT_DROPOUT)),
        batch["cues"].astype(jnp.float32),
    )
    hidden = dropped(encoding.hidden, key, DROPOUT)
    seen = directions[batch["direction"]] * jnp.where(batch["mirrored"][:, None, None], MIRROR, 1).astype(
        jnp.float32
    )
    fine = jnp.einsum("ncp,np->nc", batch["fine"], encoding.alpha)
    # After the candidates comes the direction that fits best, and then the population's round its cone.
    seen, count = jnp.concatenate([seen, weights["cones"][batch["cone"]]], axis=1), fine.shape[1]
    g, best, on_cone = jnp.split(scorer.coarse(hidden, cues, scorer.embed(seen)), [count, count + 1], axis=1)
    return fine + g, encoding._replace(outside=scorer.outside(encoding, on_cone - best, batch["uncovered"]))


def losses(weights: Weights, batch: Rows, directions: Any, key: Any = None) -> dict[str, Any]:
    """Each row's cross-entropies, zero where its label is in doubt."""
    log_likelihood, encoding = scores(weights, batch, directions, key)
    located = batch["located"]
    logits = jnp.where(located[:, None], log_likelihood + batch["correction"], 0)
    holds = jnp.take_along_axis(encoding.classes, batch["holds"][:, None], axis=1)[:, 0]
    found = {"doa": -jax.nn.log_softmax(logits)[:, 0] * located, "holds": -holds * (batch["holds"] >= 0)}
    for name in ("several", "moving", "outside"):
        found[name] = optax.sigmoid_binary_cross_entropy(getattr(encoding, name), batch[name]) * (
            batch[name] >= 0
        )
    sweep_miss = encoding.log_sweep_deg - jnp.log(batch["sweep_deg"] + 1)
    found["sweep"] = optax.huber_loss(sweep_miss) * (batch["moving"] > 0)
    found["imbalance"] = (
        optax.huber_loss(encoding.imbalance, batch["imbalance"], delta=0.1).mean(axis=1) * located * 30
    )
    return found | {"spread": jnp.log(encoding.alpha[:, :-1] + 1e-9).var(axis=1)}


def batches(rows: Rows, order: np.ndarray, size: int) -> Iterator[Rows]:
    for start in range(0, len(order), size):
        yield {key: values[order[start : start + size]] for key, values in rows.items() if key != "tags"}


def learn(
    rows: Rows, directions: np.ndarray, cones: np.ndarray, steps: int, seed: int = 0
) -> dict[str, np.ndarray]:
    """`cones` are the mean head's inputs at `CONES`, from which the scorer's own start."""
    rng, count = np.random.default_rng(seed), len(rows["inputs"])
    mean, deviation = rows["inputs"].mean(axis=0, dtype=float), rows["inputs"].std(axis=0, dtype=float) + 0.01
    rows = rows | {"inputs": (rows["inputs"] - mean.astype(np.float32)) / deviation.astype(np.float32)}
    weights, table = initial(rows, directions, cones, rng), jnp.asarray(directions)
    schedule = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, 1 + steps // 30, steps + 1)
    decayed = {name: values.ndim == 2 for name, values in weights.items()}
    optimiser = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=WEIGHT_DECAY, mask=decayed)
    )

    def loss(weights: Weights, batch: Rows, table: Any, key: Any) -> Any:
        each = losses(weights, batch, table, key)
        verdicts = sum(each[name] for name in ("holds", "several", "moving", "sweep", "outside", "imbalance"))
        return jnp.mean(each["doa"] + VERDICT_WEIGHT * verdicts + ALPHA_SPREAD_WEIGHT * each["spread"])

    @jax.jit
    def step(weights: Weights, state: Any, batch: Rows, table: Any, number: int) -> tuple[Weights, Any]:
        gradients = jax.grad(loss)(weights, batch, table, jax.random.fold_in(jax.random.key(seed), number))
        updates, state = optimiser.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state

    state = optimiser.init(weights)
    order = np.concatenate([rng.permutation(count) for _ in range(1 + steps * BATCH // count)])[
        : steps * BATCH
    ]
    for number, batch in enumerate(batches(rows, order, BATCH)):
        weights, state = step(weights, state, batch, table, number)

    # The inputs' scaling goes into the first layer.
    learnt = {name: np.array(values) for name, values in weights.items()}
    learnt["window_1"] = (learnt["window_1"] / deviation[:, None]).astype(np.float32)
    learnt["window_1_bias"] -= (mean @ learnt["window_1"]).astype(np.float32)
    return learnt


def tempered(weights: dict[str, np.ndarray], rows: Rows, directions: np.ndarray) -> dict[str, np.ndarray]:
    """With the likelihood raised to the power that suits these rows, of heads that it has not met."""
    score, table = jax.jit(scores), jnp.asarray(directions)
    located = np.flatnonzero(rows["located"])
    logs = np.concatenate([score(weights, batch, table)[0] for batch in batches(rows, located, 2 * BATCH)])

    def loss(power: float) -> float:
        return float(-jax.nn.log_softmax(power * logs + rows["correction"][located])[:, 0].mean())

    power = np.float32(min(np.arange(0.5, 1.2, 0.02), key=loss))
    alpha_bias = weights["alpha_bias"].copy()
    alpha_bias[0] += np.log(power)
    return weights | {
        "alpha_bias": alpha_bias,
        "score": power * weights["score"],
        "skip": power * weights["skip"],
    }


def calibrated(weights: dict[str, np.ndarray], answers: Rows) -> tuple[dict[str, np.ndarray], Rows]:
    """With the false alarms and the radius set on heads that it has not met, and their answers then."""
    matrix, bias = weights["verdicts"].copy(), weights["verdicts_bias"].copy()
    classes, empty = answers["classes"], answers["holds"] == CLASSES.index("nothing")
    source_nats = classes[:, 0] - np.logaddexp.reduce(classes[:, 1:], axis=1)
    threshold = np.quantile(source_nats[empty], 1 - FALSE_SOURCES)
    bias[0] -= threshold
    for n, (name, share) in enumerate(FALSE_ALARMS.items(), len(CLASSES)):
        if (innocent := (answers[name] == 0) & (answers["several"] == 0)).any():
            bias[n] -= np.quantile(answers[f"{name}_nats"][innocent], 1 - share)

    answered = ~np.isnan(answers["error_deg"]) & (source_nats > threshold)
    hidden, error, own = (
        jnp.asarray(answers[key][answered], jnp.float32) for key in ("hidden", "error_deg", "own_radius_deg")
    )
    mean, deviation = hidden.mean(axis=0), hidden.std(axis=0) + 0.01

    def loss(line: Any) -> Any:
        """The quantile loss of the logarithm of `widened`'s radius."""
        log_error = (hidden - mean) / deviation @ line[1:] + line[0]
        miss = jnp.log(error + 0.3) - jnp.log(jnp.cbrt(own**3 + jnp.exp(3 * log_error)) + 0.3)
        return (
            jnp.maximum(RADIUS_SHARE * miss, (RADIUS_SHARE - 1) * miss).mean()
            + RADIUS_RIDGE * line[1:] @ line[1:]
        )

    optimiser, gradient = optax.adam(optax.cosine_decay_schedule(0.01, 1500)), jax.jit(jax.grad(loss))
    line = jnp.zeros(1 + len(mean)).at[0].set(1)
    state = optimiser.init(line)
    for _ in range(1500):
        update, state = optimiser.update(gradient(line), state)
        line = line + update
    matrix[:, -1], bias[-1] = line[1:] / deviation, line[0] - mean / deviation @ line[1:]
    radius_deg = widened(answers["own_radius_deg"], np.exp(answers["hidden"] @ matrix[:, -1] + bias[-1]))
    changed = {"radius_deg": radius_deg, "answered": answered}
    for n, name in enumerate(FALSE_ALARMS, len(CLASSES)):
        nats = answers[f"{name}_nats"] + bias[n] - weights["verdicts_bias"][n]
        changed[f"{name}_noted"] = nats[answers[name] == 1] > 0
    return weights | {"verdicts": matrix, "verdicts_bias": bias}, answers | changed
