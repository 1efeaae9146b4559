PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
VISIONTOOL := $(BIN)/visiontool
# The data sets that docs/models.md describes. Only the weights and the benchmarks need them.
DATA ?= data

.PHONY: install demo test weights figures bench bench-cuda

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	mkdir -p demo/photos
	cd "$$($(BIN)/python -c 'import skimage.data as d; print(d.data_dir)')" && \
		cp astronaut.png camera.png chelsea.png coffee.png motorcycle_left.png "$(CURDIR)/demo/photos"
	$(VISIONTOOL) run demo/photos --format table --draw demo/drawn --report demo/index.html --overwrite

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

figures: install
	$(BIN)/python benchmarks/accuracy.py $(DATA)

# ARGS picks parts and sizes, as in ARGS='peers --scale 0.5 --rounds 1'.
bench: install
	$(BIN)/python benchmarks/speed.py $(DATA)/coco/dev $(ARGS)

bench-cuda: install
	$(BIN)/python benchmarks/gpu.py $(DATA)/coco/dev $(ARGS)

# The shipped models. Each recipe runs if its file is absent. Earlier stages go into build/.

TRAIN = $(VISIONTOOL) train $(1) --resume --output $@
FIRST = $(call TRAIN,$(1)) --start none
NEXT = $(call TRAIN,$(1)) --start $(firstword $|)
COCO = --images $(DATA)/coco/train
VOC = --images $(DATA)/voc/JPEGImages
DUTS = --images $(DATA)/duts/DUTS-TR/DUTS-TR-Image
BOXES = $(DATA)/coco/boxes_train.json $(COCO) --size 640 --cache-gb 60
CLASS_MASKS = $(BOXES) $(DATA)/coco/masks_train.json $(COCO) $(DATA)/voc $(VOC) \
	--views 1 --batch-size 16 --val-fraction 0.1
OBJECT_MASKS = --instances --detector coco-detect --cache-gb 0 --val-fraction 0.03 \
	$(DATA)/coco/person_masks_train.json $(COCO) $(DATA)/coco/masks_train.json $(COCO) \
	$(DATA)/voc $(VOC)
PEOPLE = $(DATA)/coco/keypoints_train.json $(COCO) --val-fraction 0.04
# Their argument is the stage of pose that gave the labels.
LSPET = build/people-$(1)/lspet.json --images $(DATA)/lspet/images \
	--val build/people-$(1)/val.json --val-images $(DATA)/coco/train
MORE_PEOPLE = $(LSPET) build/people-$(1)/voc.json $(VOC) build/people-$(1)/duts.json $(DUTS)

HEADS = imagenet coco-detect coco-tag coco-instances coco-segment coco-pose
weights: $(HEADS:%=weights/%.safetensors)

weights/imagenet.safetensors: | install
	$(BIN)/python -m visiontool.train.pretrained $(DATA)/voc/JPEGImages $(DATA)/coco/masks_train.json

build/detect-1.safetensors: | weights/imagenet.safetensors
	$(call FIRST,detect) $(BOXES) --batch-size 16 --epochs 9 --views 3 --rate 0.002

build/detect-2.safetensors: | build/detect-1.safetensors
	$(call NEXT,detect) $(BOXES) --batch-size 16 --epochs 2 --views 2 --rate 0.001

weights/coco-detect.safetensors: | build/detect-2.safetensors
	$(call NEXT,detect) $(BOXES) --batch-size 16 --epochs 1 --views 1 --rate 0.0007 --threshold 0.5

weights/coco-tag.safetensors: | weights/imagenet.safetensors
	$(call FIRST,tag) $(BOXES) --backbone detr-resnet50 --epochs 3 --views 3 --rate 0.002 \
		--val $(DATA)/coco/boxes_val.json --val-images $(DATA)/coco/train --threshold 0.5

build/instances-1.safetensors: | weights/coco-detect.safetensors
	$(call FIRST,segment) $(OBJECT_MASKS) --epochs 2 --views 2 --rate 0.003 \
		$(DATA)/duts/DUTS-TR $(DUTS)

weights/coco-instances.safetensors: | build/instances-1.safetensors
	$(call NEXT,segment) $(OBJECT_MASKS) --epochs 5 --views 5 --rate 0.0015

build/segment-1.safetensors: | weights/imagenet.safetensors
	$(call FIRST,segment) $(CLASS_MASKS) --epochs 2 --rate 0.002

weights/coco-segment.safetensors: | build/segment-1.safetensors weights/coco-instances.safetensors
	$(call NEXT,segment) $(CLASS_MASKS) --teacher coco-instances --epochs 1 --rate 0.001 \
		--threshold 0.7

build/pose-1.safetensors: | weights/coco-detect.safetensors
	$(call FIRST,pose) $(PEOPLE) --epochs 6 --views 3

build/pose-2.safetensors: | build/pose-1.safetensors
	$(call NEXT,pose) $(PEOPLE) --epochs 9 --views 9 --cache-gb 0

build/pose-3.safetensors: | build/pose-2.safetensors
	$(call NEXT,pose) $(PEOPLE) --epochs 18 --views 18 --cache-gb 0 --rate 0.0015

build/people-%/val.json: | build/pose-%.safetensors
	$(BIN)/python recipes/people.py $(DATA) $| $(@D)

build/pose-4.safetensors: | build/pose-3.safetensors build/people-3/val.json
	$(call NEXT,pose) $(PEOPLE) $(call MORE_PEOPLE,3) --epochs 16 --views 16 --cache-gb 0 --rate 0.0015

build/pose-5.safetensors: | build/pose-4.safetensors
	$(call NEXT,pose) $(PEOPLE) $(call LSPET,3) --unfreeze --rank 48 --epochs 6 --rate 0.0015

weights/coco-pose.safetensors: | build/pose-5.safetensors build/people-5/val.json
	$(call NEXT,pose) $(PEOPLE) $(call MORE_PEOPLE,5) build/people-5/flickr.json \
		--images $(DATA)/flickr --unfreeze --rank 48 --epochs 4 --rate 0.0015 --seed 1
