PYTHON ?= python3
BIN := .venv/bin
VISIONTOOL := $(BIN)/visiontool
# The data sets that docs/models.md describes. Only the weights and the benchmarks need them.
DATA ?= data

.PHONY: install demo test weights figures bench bench-cuda

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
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

# The shipped models. Each recipe runs if its file is absent; pose needs the detector.

TRAIN = $(VISIONTOOL) train $(1) --start none --cache-gb 60 --resume --output $@
COCO = --images $(DATA)/coco/train

weights: $(foreach name,imagenet coco-detect coco-tag coco-segment coco-pose,weights/$(name).safetensors)

weights/imagenet.safetensors: | install
	$(BIN)/python -m visiontool.train.pretrained $(DATA)/voc/JPEGImages $(DATA)/coco/masks_train.json

weights/coco-detect.safetensors: | weights/imagenet.safetensors
	$(call TRAIN,detect) $(DATA)/coco/boxes_train.json $(COCO) --size 640 --epochs 9 --views 3 \
		--batch-size 16 --rate 0.002

weights/coco-tag.safetensors: | weights/imagenet.safetensors
	$(call TRAIN,tag) $(DATA)/coco/boxes_train.json $(COCO) --size 640 --epochs 5 --views 3 \
		--backbone detr-resnet50 --rate 0.002

weights/coco-segment.safetensors: | weights/imagenet.safetensors
	$(call TRAIN,segment) $(DATA)/coco/boxes_train.json $(DATA)/coco/masks_train.json $(DATA)/voc \
		$(COCO) $(COCO) --images $(DATA)/voc/JPEGImages \
		--size 640 --epochs 2 --views 1 --batch-size 16 --rate 0.002 --val-fraction 0.1

weights/coco-pose.safetensors: | weights/coco-detect.safetensors
	$(call TRAIN,pose) $(DATA)/coco/keypoints_train.json $(COCO) --epochs 6 --views 3 \
		--val-fraction 0.04
