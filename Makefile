# Every target sets up what it needs in .venv. Variables go after the target: make reproduce-table8 SCALE=small
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH ?= torch==2.13.0
TABLES := $(addprefix reproduce-table,2 3 4 5 6 7 8 9 10 11)
option = $(if $($(1)),--$(2) "$($(1))")
REPRODUCE = $(BIN)/python -m experiments.runner.reproduce $(call option,SCALE,scale) $(call option,DATASETS,datasets) \
	$(call option,SEEDS,seeds) $(call option,MODEL,model) $(call option,RUNS,runs) $(call option,EPOCHS,epochs) \
	$(call option,VECTORS,vectors) $(call option,DEVICE,device) $(call option,OUT,out) $(call option,RECORDS,records) \
	$(call option,AGAINST,against) $(call option,DATA,data) $(call option,TEXT_COLUMN,text-column) \
	$(call option,LABEL_COLUMN,label-column) $(call option,COLUMN_NAMES,columns) $(call option,FORMAT,format) \
	$(call option,SEPARATOR,separator) $(call option,QUOTE,quote) $(call option,ENCODING,encoding) \
	$(if $(MULTI_LABEL),--multi-label) $(if $(PLAN),--plan)
TIMING = $(call option,TASKS,tasks) $(call option,ROUNDS,rounds) $(call option,MODEL,model) $(call option,OUT,out) \
	$(call option,RECORDS,records)

.PHONY: help install demo test lint parity exercise weights $(TABLES) reproduce-table11-part reproduce-docbert \
	reproduce-docbert-heads reproduce-docbert-defaults reproduce-docbert-lr reproduce-bert benchmark-docbert \
	benchmark benchmark-tricks profile benchmark-scale benchmark-int8 benchmark-large benchmark-family \
	benchmark-experiments study-defaults study-few-rows study-family study-distill gpu-check findings results pages

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z$$].*## / { sub(/\$$\(TABLES\)/, "reproduce-table2 … 11", $$1); printf "  %-28s %s\n", $$1, $$2 }' Makefile

install: $(VENV)/.has-all ## create .venv, with minibert and its optional features

demo: $(VENV)/.has-all ## fine-tune BERT-base on the bundled examples, and try it
	@echo "The examples are 200 support messages, written for minibert and model-labelled."
	$(BIN)/minibert train demo --out runs/demo --overwrite $(call option,MODEL,model)
	$(BIN)/minibert predict runs/demo --text "You have billed me twice this month." "Where has my parcel got to?" \
		"I can't sign in with my new password." "The app freezes when I open a photo."

# Most tests are too small to keep two threads busy, so two processes of one thread finish sooner.
# The few that ask for two threads must not spin while the other process has the second core.
# Files are taken in their order. By number of tests, the slow files with one or two would all be left to the end.
test: $(VENV)/.has-test ## run all the tests, parity among them
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.has-test ## ruff on all the code, mypy on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

parity: $(VENV)/.has-test ## compare with transformers; MODELS= takes folders, hub ids, short names or all
	MINIBERT_PARITY_MODELS="$(MODELS)" MINIBERT_PARITY_RECORDS="$(RECORDS)" \
		TRANSFORMERS_VERBOSITY=error HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/python -m pytest -s -x --tb=short tests/test_parity.py

exercise: $(VENV)/.has-test ## check your answer to one of docs/exercises; FILE= names it
	@$(BIN)/python -m tests.course.check $(FILE)

weights: $(VENV)/.has-all ## copy checkpoints into weights/; MODELS= names others, or all
	$(BIN)/python weights/fetch.py $(or $(MODELS),bert-base-uncased bert-tiny)

$(TABLES): reproduce-%: $(VENV)/.has-all ## a table of BERT4TC, such as reproduce-table8; with no SCALE, as much as fits four hours
	$(REPRODUCE) $*

reproduce-table11-part: $(VENV)/.has-all ## a row of Table 11, after post-training on a part of its corpus
	$(REPRODUCE) table11-part

reproduce-docbert: $(VENV)/.has-all ## DocBERT's Tables 1 and 2, and Figure 2
	$(REPRODUCE) docbert-table1 docbert-table2 docbert-figure2

reproduce-docbert-heads: $(VENV)/.has-all ## how the multi-label defaults were chosen
	$(REPRODUCE) docbert-heads

reproduce-docbert-defaults: $(VENV)/.has-all ## Reuters with the best of those heads, and BERT-base
	$(REPRODUCE) docbert-defaults

reproduce-docbert-lr: $(VENV)/.has-all ## what moves its logistic regression
	$(REPRODUCE) docbert-lr

reproduce-bert: $(VENV)/.has-all ## CoLA, MRPC, RTE, STS-B and WNUT-17, beside the figures of BERT's own paper
	$(BIN)/python -m experiments.runner.bert_tasks $(call option,DATASETS,datasets) $(call option,MODEL,model) \
		$(call option,ROWS,rows) $(call option,DEVICE,device) $(call option,OUT,out) $(call option,RECORDS,records)

benchmark-docbert: $(VENV)/.has-all ## the size and speed of each of DocBERT's models, beside its score on Reuters
	$(BIN)/python -m experiments.benchmark.tradeoff $(call option,OUT,out) $(call option,RECORDS,records)

benchmark: $(VENV)/.has-benchmark ## speed on the CPU, beside transformers, ONNX Runtime and OpenVINO; takes TASKS
	$(BIN)/python -m experiments.benchmark $(TIMING)

benchmark-tricks: $(VENV)/.has-all ## what each speed trick gains
	$(BIN)/python -m experiments.benchmark.tricks $(TIMING)

profile: $(VENV)/.has-all ## where the time goes, by operator
	$(BIN)/python -m experiments.benchmark.profile $(TIMING)

benchmark-scale: $(VENV)/.has-all ## time and memory at a million rows
	$(BIN)/python -m experiments.benchmark.scale $(call option,OUT,out)

benchmark-int8: $(VENV)/.has-all ## the accuracy that int8 loses on TREC and SST-5
	$(BIN)/python -m experiments.benchmark.int8 $(call option,DATASETS,datasets) $(call option,OUT,out) \
		$(call option,RECORDS,records)

benchmark-large: $(VENV)/.has-all ## peak memory of BERT-large at length 512
	$(BIN)/python -m experiments.benchmark.large $(call option,OUT,out)

benchmark-family: $(VENV)/.has-test ## the speed of BERT's descendants beside transformers, and their memory on long texts
	$(BIN)/python -m experiments.benchmark.family $(call option,TASKS,tasks) $(call option,ROUNDS,rounds) \
		$(call option,OUT,out) $(call option,RECORDS,records)

benchmark-experiments: $(VENV)/.has-test ## the speed of interventions, patching and pseudo-log-likelihood
	$(BIN)/python -m experiments.benchmark.study $(call option,MODEL,model) $(call option,ROUNDS,rounds) \
		$(call option,OUT,out) $(call option,RECORDS,records)

# A GPU machine may have no network. With no .venv there, its own Python is used if that can run minibert.
gpu-check: ## check each CUDA path, and time it beside transformers, within eight minutes
	@[ -x $(BIN)/python ] || $(PYTHON) -c "import minibert" 2>/dev/null || $(MAKE) $(VENV)/.has-benchmark
	$$([ -x $(BIN)/python ] && echo $(BIN)/python || echo $(PYTHON)) -m experiments.gpu \
		$(call option,DEVICE,device) $(call option,LIMIT,seconds) $(call option,ONLY,only) $(call option,OUT,out)

study-defaults: $(VENV)/.has-all ## training with no flags, beside TF-IDF and the papers' recipe
	$(BIN)/python -m experiments.defaults $(call option,PROBLEMS,problems) $(call option,MODELS,models) \
		$(call option,ROWS,rows) $(call option,SEEDS,seeds) $(call option,RECIPES,recipes) $(call option,DEVICE,device) \
		$(call option,RECORDS,records)

study-few-rows: $(VENV)/.has-test ## the defaults from 8 to 100 rows a label, beside a regression on frozen vectors
	$(BIN)/python -m experiments.defaults.few_rows $(call option,DATASETS,datasets) $(call option,MODEL,model) \
		$(call option,ROWS,per-label) $(call option,SEEDS,seeds) $(call option,DEVICE,device) $(call option,RECORDS,records)

study-family: $(VENV)/.has-all ## BERT and its descendants, fine-tuned on TREC and SST-5
	$(BIN)/python -m experiments.family $(call option,DATASETS,datasets) $(call option,MODELS,models) \
		$(call option,ROWS,rows) $(call option,EPOCHS,epochs) $(call option,RATES,rates) $(call option,DEVICE,device) \
		$(call option,RECORDS,records)

study-distill: $(VENV)/.has-all ## on TREC and Reuters: a teacher, its student, and the student trained alone
	$(BIN)/python -m experiments.distillation $(call option,DATASETS,datasets) $(call option,TEACHER,teacher) \
		$(call option,ROWS,rows) $(call option,DEVICE,device) $(call option,OUT,out) $(call option,RECORDS,records)

findings: $(VENV)/.has-all ## the studies of docs/findings.md, which take hours; FINDINGS= names some
	$(BIN)/python -m experiments.findings $(call option,FINDINGS,findings) $(call option,MODEL,model) \
		$(call option,MODELS,models) $(call option,FINE_TUNED,fine-tuned) $(call option,SENTENCES,sentences) \
		$(call option,OUT,out)

results: $(VENV)/.has-all ## print the project's own records, and the cells not run; takes SCALE and TABLE
	$(BIN)/python -m experiments.report.recorded $(call option,SCALE,scale) $(call option,TABLE,table)

pages: $(VENV)/.has-all ## write the figures in experiments/results into the manual, and the tour into its notebook
	$(BIN)/python -m experiments.report.pages

# On Linux, PyPI's torch brings gigabytes of CUDA. With no NVIDIA GPU, a CPU build is tried first:
# one that pip already knows of, then PyTorch's own index.
$(VENV)/.has-torch:
	$(PYTHON) -m venv $(VENV)
	[ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null && \
		{ $(BIN)/pip install -q "$(TORCH)+cpu" 2>/dev/null || \
		  $(BIN)/pip install -q --retries 1 "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu; } || \
		$(BIN)/pip install -q "$(TORCH)"
	@touch $@

$(addprefix $(VENV)/.has-,all test benchmark): $(VENV)/.has-%: setup.py $(VENV)/.has-torch
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@
