# Compare binloc's methods on the same recordings. Copy this folder, and see docs/experiment.md.
#
#   make -j2                                        the packaged head and speech
#   make TRAIN_HEAD=subject.sofa SPEECH=talkers SNR=0 OUT=noisy
#   make TRAIN_TAKES=monday TEST_TAKES=tuesday      your own recordings, each folder with a labels.csv
#   make PEER=yes                                   with SRP-PHAT, which needs pyroomacoustics
#
# Under OUT it makes takes/, features/, models/METHOD.h5, scores/METHOD.json, table.md and plots/. The targets
# are models, scores, table and plots. Paths in variables cannot hold spaces; files within folders can.

HERE := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))

BINLOC = binloc
PYTHON = python3
OUT = results
# Where the training takes and the models go. Experiments that differ only in their test can share it,
# once `make models` has run.
TRAINED = $(OUT)
# The scene's name in the table.
TITLE = $(notdir $(OUT))

# A head is kemar, a SOFA file, or a folder of impulse responses with a labels.csv.
TRAIN_HEAD = kemar
TEST_HEAD = $(TRAIN_HEAD)
# An audio file or a folder of them. Empty means white noise.
TRAIN_SOUND =
SPEECH = $(HERE)/../../data/speech.flac
# Degrees between directions, and ranges such as AZIMUTHS='-90 90'.
TRAIN_EVERY = 15
TEST_EVERY = 1
AZIMUTHS =
ELEVATIONS =
# How many test directions are drawn from those not trained on.
TESTS = 100
# The RT60 of a simulated room to test in.
ROOM =
# Decibels, seconds and hertz.
TRAIN_SNR = 40
SNR = 20
TRAIN_DURATION = 1
DURATION = 2
RATE = 16000

# Folders of recordings, to use in place of rendered ones. Keeping their directions apart is up to you.
TRAIN_TAKES =
TEST_TAKES =
TRAIN_LABELS = $(train_takes)/labels.csv
TEST_LABELS = $(test_takes)/labels.csv
# More options for `binloc extract`, such as --frame 1024.
EXTRACT =

# A method NAME is trained with OPTIONS_NAME.
METHODS = lookup linear classic aligned
OPTIONS_lookup = --method lookup
OPTIONS_linear = --method classic --components 1
OPTIONS_classic = --method classic
OPTIONS_aligned = --method aligned
PEER =

# ---- What follows from the variables

train_takes = $(or $(TRAIN_TAKES),$(TRAINED)/takes/train)
test_takes = $(or $(TEST_TAKES),$(OUT)/takes/test)
train_features = $(TRAINED)/features/train
test_features = $(OUT)/features/test
models = $(METHODS:%=$(TRAINED)/models/%.h5)
own_scores = $(METHODS:%=$(OUT)/scores/%.json)
scores = $(own_scores) $(if $(filter-out no,$(PEER)),$(OUT)/scores/srp-phat.json)
error_plots = $(METHODS:%=$(OUT)/plots/errors-%.png)

ranges = $(if $(AZIMUTHS),--azimuth-range $(AZIMUTHS)) $(if $(ELEVATIONS),--elevation-range $(ELEVATIONS))
train_directions = $(TRAIN_HEAD) --every $(TRAIN_EVERY) $(ranges)
render_train = $(train_directions) $(TRAIN_SOUND) --snr $(TRAIN_SNR) --duration $(TRAIN_DURATION) --rate $(RATE)
render_test = $(TEST_HEAD) $(SPEECH) --every $(TEST_EVERY) --random $(TESTS) $(ranges) --avoid $(TRAIN_LABELS) \
	$(if $(ROOM),--room $(ROOM)) --snr $(SNR) --duration $(DURATION) --rate $(RATE)

ifneq ($(and $(TRAIN_TAKES),$(filter-out no,$(PEER))),)
$(error PEER steers by the responses of TRAIN_HEAD, which TRAIN_TAKES replaces. Leave one of them out)
endif

.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all models scores table plots changed

all: table plots
models: $(models)
scores: $(scores)
table: $(OUT)/table.md
plots: $(error_plots) $(OUT)/plots/manifold.png

# ---- Noticing changes
#
# Make compares times, so each step depends on a file that holds its settings.
# $(call remember,FILE,TEXT,INPUTS,FILTER) rewrites FILE only if TEXT differs, or if a file in INPUTS is newer,
# added or gone. Folders are searched with find, since Make cannot take file names with spaces.

search = $(if $(wildcard $1),find -L $(wildcard $1) -type f $2,true)
remember = $(eval text_$1 := $$(strip $$2 $$(shell $$(call search,$$3,$$4) | LC_ALL=C sort | cksum))) \
	$(eval $(call remembering,$1,$3,$4))
define remembering
ifneq ($$(text_$1),$$(shell cat $1 2>/dev/null; $(call search,$2,$3 -newer $1) 2>/dev/null))
$1: changed
endif
$1:
	@mkdir -p $$(@D) && printf '%s\n' '$$(subst ','\'',$$(text_$1))' > $$@
endef

# Mending the labels of recordings need not extract them again.
not_labels = ! -name '*.csv'
$(call remember,$(TRAINED)/settings/render-train,$(render_train),$(TRAIN_HEAD) $(TRAIN_SOUND))
$(call remember,$(OUT)/settings/render-test,$(render_test) $(train_directions),\
	$(TEST_HEAD) $(SPEECH) $(if $(TRAIN_TAKES),$(TRAIN_LABELS),$(TRAIN_HEAD)))
$(call remember,$(TRAINED)/settings/extract-train,$(train_takes) $(EXTRACT),$(TRAIN_TAKES),$(not_labels))
$(call remember,$(OUT)/settings/extract-test,$(test_takes) $(EXTRACT),$(TEST_TAKES),$(not_labels))
$(call remember,$(TRAINED)/settings/labels-train,$(TRAIN_LABELS))
$(call remember,$(OUT)/settings/labels-test,$(TEST_LABELS) $(TRAINED))
$(foreach method,$(METHODS),$(call remember,$(TRAINED)/settings/train-$(method),$(OPTIONS_$(method))))
$(call remember,$(OUT)/settings/table,$(TITLE) $(scores))

# ---- Recordings. `render` writes labels.csv last, so it stands for its folder.

$(TRAINED)/takes/train/labels.csv: $(TRAINED)/settings/render-train
	rm -rf $(@D)
	$(BINLOC) render $(render_train) -o $(@D)

# The test needs only the directions of the training takes, which are among its own settings.
$(OUT)/takes/test/labels.csv: $(OUT)/settings/render-test | $(TRAIN_LABELS)
	rm -rf $(@D)
	$(BINLOC) render $(render_test) -o $(@D)

# ---- Features

$(train_features).done: $(TRAINED)/settings/extract-train $(if $(TRAIN_TAKES),,$(train_takes)/labels.csv)
$(test_features).done: $(OUT)/settings/extract-test $(if $(TEST_TAKES),,$(test_takes)/labels.csv)
$(train_features).done $(test_features).done: %.done:
	rm -rf $* $@
	$(BINLOC) extract $($(*F)_takes) $(EXTRACT) -o $*
	touch $@

training = $(train_features) --labels $(TRAIN_LABELS)
training_files = $(train_features).done $(TRAIN_LABELS) $(TRAINED)/settings/labels-train
testing = $(test_features) --labels $(TEST_LABELS)
testing_files = $(test_features).done $(TEST_LABELS) $(OUT)/settings/labels-test

# ---- Models, scores and pictures

$(models): $(TRAINED)/models/%.h5: $(TRAINED)/settings/train-% $(training_files)
	$(BINLOC) train $(training) $(OPTIONS_$*) -o $@

$(own_scores): $(OUT)/scores/%.json: $(TRAINED)/models/%.h5 $(testing_files)
	$(BINLOC) evaluate $(testing) -m $< --format json -o $@

$(OUT)/scores/srp-phat.json: $(HERE)/srp_phat.py $(TRAIN_LABELS) $(testing_files)
	$(PYTHON) $< $(testing) --head $(TRAIN_HEAD) --trained $(TRAIN_LABELS) -o $@

$(OUT)/table.md: $(HERE)/table.py $(scores) $(OUT)/settings/table
	$(PYTHON) $< --scene '$(subst ','\'',$(TITLE))' $(scores) > $@
	@cat $@

$(error_plots): $(OUT)/plots/errors-%.png: $(TRAINED)/models/%.h5 $(testing_files)
	$(BINLOC) plot errors $(testing) -m $< -o $@

$(OUT)/plots/manifold.png: $(training_files)
	$(BINLOC) plot manifold $(training) -o $@
