# The tables of docs/accuracy.md: the experiment in scripts/experiment, once for each scene.
#
#   make -j2 -f scripts/accuracy.mk ROOMS=FOLDER PERSON=FILE.sofa SPEECH=FOLDER
#
# ROOMS holds the folders anechoic, A, C and D of responses, each with a labels.csv. Without ROOMS or PERSON
# their scenes are left out, and without SPEECH the packaged speech is played.

EXPERIMENT := $(dir $(lastword $(MAKEFILE_LIST)))experiment

PYTHON = python3
OUT = build/accuracy
PEER = yes
METHODS = lookup linear classic aligned
ROOMS =
PERSON =

# Each training set is rendered and learnt once, for all the scenes that name it.
train.sphere = TRAIN_HEAD=kemar TRAIN_EVERY=12
train.patch = TRAIN_HEAD=kemar TRAIN_EVERY=7 TRAIN_SNR=30 AZIMUTHS='-45 45' ELEVATIONS='-30 30'
train.anechoic = TRAIN_HEAD=$(ROOMS)/anechoic TRAIN_EVERY=10
train.in-room = TRAIN_HEAD=$(ROOMS)/A TRAIN_EVERY=10 TRAIN_SNR=30
train.person = TRAIN_HEAD=$(PERSON) TRAIN_EVERY=12

# A scene is called TRAINING/TEST.
scene.sphere/20 = SNR=20
title.sphere/20 = KEMAR, sphere, 20 dB
scene.sphere/0 = SNR=0
title.sphere/0 = KEMAR, sphere, 0 dB
scene.patch/30 = SNR=30
title.patch/30 = KEMAR, dense frontal patch, 30 dB
scene.anechoic/A = SNR=30 TEST_HEAD=$(ROOMS)/A
title.anechoic/A = Surrey, anechoic to room A
scene.anechoic/C = SNR=30 TEST_HEAD=$(ROOMS)/C
title.anechoic/C = Surrey, anechoic to room C
scene.anechoic/D = SNR=30 TEST_HEAD=$(ROOMS)/D
title.anechoic/D = Surrey, anechoic to room D
scene.in-room/A = SNR=30
title.in-room/A = Surrey, trained and tested in room A
scene.person/20 = SNR=20
title.person/20 = A person, sphere, 20 dB
scene.person/0 = SNR=0
title.person/0 = A person, sphere, 0 dB
scene.person/room = SNR=20 ROOM=0.4
title.person/room = A person, sphere, simulated room, 20 dB

SCENES = sphere/20 sphere/0 patch/30 $(if $(ROOMS),anechoic/A anechoic/C anechoic/D in-room/A) \
	$(if $(PERSON),person/20 person/0 person/room)

training_of = $(patsubst %/,%,$(dir $1))
trainings = $(sort $(call training_of,$(SCENES)))
experiment = $(MAKE) --no-print-directory -f $(EXPERIMENT)/Makefile TESTS=200 PEER=$(PEER) METHODS='$(METHODS)' \
	TRAINED=$(OUT)/$1 $(train.$1)
scores_of = $(patsubst %,$(OUT)/$1/scores/%.json,$(METHODS) $(if $(filter-out no,$(PEER)),srp-phat))

.DELETE_ON_ERROR:
.SECONDEXPANSION:
# Only the experiment knows what is out of date, so it is always asked.
.PHONY: table $(trainings) $(SCENES)

table: $(SCENES)
	@$(PYTHON) $(EXPERIMENT)/table.py \
		$(foreach scene,$(SCENES),--scene '$(title.$(scene))' $(call scores_of,$(scene))) > $(OUT)/table.md
	@cat $(OUT)/table.md

$(trainings):
	+@$(call experiment,$@) OUT=$(OUT)/$@ models

$(SCENES): $$(call training_of,$$@)
	+@$(call experiment,$<) OUT=$(OUT)/$@ $(scene.$@) scores
