"""The options of every command that scores: labels, and the models or answers to set against them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from binloc.batch.executors import run
from binloc.batch.inputs import listing
from binloc.batch.outcomes import Outcome
from binloc.cli import locating, options
from binloc.cli.messages import Progress
from binloc.core.answers.evaluation import Evaluation, TurnEvaluation, headings_of, shared
from binloc.core.answers.location import Location
from binloc.errors import UsageError
from binloc.io.answers import is_rttm
from binloc.io.ownership import is_descriptor
from binloc.steps.answers import evaluate_answers
from binloc.steps.diarize import Diarizer
from binloc.steps.evaluate import conditions_of, examine, labelled, sum_up
from binloc.steps.turn_scores import compared, evaluate_turns, turns_of_inputs


@dataclass
class Scoring:
    """What the user asked to have scored. Each model and table is known by its name as it was given."""

    paths: Sequence[str]
    files_from: str | None
    labels: str | None
    pattern: str | None
    clockwise: bool
    requests: Sequence[locating.Request]
    answers: Sequence[str]
    by: Sequence[str]
    parallel: dict[str, Any]
    _batches: list[Progress] = field(default_factory=list)

    def __post_init__(self) -> None:
        names = [*(request.model for request in self.requests), *self.answers]
        if not names:
            raise UsageError("give inputs and a model with -m, or a table of answers with --answers")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"{repeated[0]}: would be scored twice; give it once")
        if len(self.requests) > 1 and any(map(is_descriptor, self.paths)):
            raise UsageError("each model reads the inputs anew, and a pipe is read once. Save it to a file")

    @property
    def files(self) -> list[str | None]:
        """The inputs, which no output may replace."""
        named = (file for request in self.requests for file in request.files)
        return [*self.paths, *named, *self.answers, self.files_from, self.labels]

    @property
    def has_rttm(self) -> bool:
        return any(map(is_rttm, [self.labels, *self.answers]))

    def evaluations(self) -> dict[str, Evaluation]:
        """The directions of each model, and then of each table."""
        given: dict[str, Any] = {"labels": self.labels, "pattern": self.pattern, "clockwise": self.clockwise}
        # Whatever can be refused is, before the long work.
        tables = {name: evaluate_answers(name, **given) for name in self.answers}
        recordings = labelled(self.paths, **given) if self.requests else []
        if recordings:
            headings_of(self.by, (conditions_of(label) for item in recordings for label in item.labels))
        models = {}
        for name, localizer in [(request.model, request.localizer()) for request in self.requests]:
            outcomes = self._watched(examine(localizer, recordings, **self.parallel), len(recordings))
            models[name] = sum_up((each.value for each in outcomes), localizer, clockwise=self.clockwise)
        return models | tables

    def turns(self, collar_s: float) -> dict[str, TurnEvaluation]:
        """The same for turns."""
        if self.labels is None or self.pattern is not None:
            raise UsageError(
                "turns are scored against --labels: an RTTM, or a sheet of file,start,end,speaker"
            )
        tables = {name: evaluate_turns(name, self.labels, collar_s=collar_s) for name in self.answers}
        truth = turns_of_inputs(self.paths, self.labels) if self.requests else {}
        if truth:
            headings_of(self.by, ({"file": file, **shared(rows.columns)} for file, rows in truth.items()))
        models = {}
        for name, job in [(request.model, _turn_finder(request)) for request in self.requests]:
            found = {x.item: x.value for x in self._watched(run(job, truth, **self.parallel), len(truth))}
            models[name] = compared({file: truth[file] for file in found}, found, collar_s)
        return models | tables

    def _watched[T, R](self, outcomes: Iterable[Outcome[T, R]], total: int) -> Iterator[Outcome[T, R]]:
        """The good outcomes of one model's batch. If there are none, the command ends."""
        self._batches.append(progress := Progress(outcomes, total))
        yield from progress
        if progress.failed == total:
            progress.finish()

    def complete(self) -> bool:
        return not any(progress.failed for progress in self._batches)

    def finish(self) -> None:
        """End the command with status 1 if any input failed."""
        for progress in self._batches:
            progress.finish()


def _turn_finder(request: locating.Request) -> Callable[[str], list[Location]]:
    """`diarize`, or a track if one was asked for."""
    if request.options["track"]:
        return request.localizer().locate
    if any(request.options[name] is not None for name in ("window_s", "step_s", "hold_s")):
        raise UsageError("turns come from diarize, which has no windows. Leave them out, or add --track")
    keywords = request._asdict()
    ranges = {name: value for name, value in keywords.pop("options").items() if name.endswith("_range")}
    sources: Any = request.options["sources"] if _is_typed("sources") else "auto"
    return Diarizer(**keywords, **ranges, sources=sources).diarize


def request(by_help: str) -> Any:
    """A decorator that adds the options, and passes them on as the one parameter `scoring`."""

    def decorate(command: options.Command) -> options.Command:
        @functools.wraps(command)
        def gathered(
            *,
            inputs: Sequence[str],
            files_from: str | None,
            request: locating.Request,
            by: Sequence[str],
            **rest: Any,
        ) -> Any:
            requests = [request._replace(model=model) for model in request.model]
            if not requests and rest["answers"]:
                _refuse_unused({"inputs", "files_from", *request._fields, *request.options} - {"clockwise"})
            scoring = Scoring(
                listing(inputs, files_from).paths if requests else [],
                files_from,
                requests=requests,
                by=list(dict.fromkeys(name.strip() for names in by for name in names.split(","))),
                parallel={key: rest.pop(key) for key in ("jobs", "scheduler")},
                **{key: rest.pop(key) for key in ("labels", "pattern", "answers")},
                clockwise=request.clockwise,
            )
            return command(scoring=scoring, **rest)

        return options.together(
            options.inputs,
            options.labels,
            locating.request(models=True),
            click.option(
                "--answers",
                metavar="CSV",
                multiple=True,
                type=options.PATH,
                help="Score this table from locate, diarize or another tool. May be repeated.",
            ),
            click.option("--by", metavar="COLUMN", multiple=True, help=by_help),
            options.parallel,
        )(gathered)

    return decorate


def _is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def _refuse_unused(names: set[str]) -> None:
    context = click.get_current_context()
    for each in context.command.params:
        if each.name in names and _is_typed(each.name) and context.params[each.name] != ():
            hint = each.get_error_hint(context)
            raise UsageError(
                f"{hint} is for a model, and --answers holds the answers. Leave it out, or add -m"
            )
