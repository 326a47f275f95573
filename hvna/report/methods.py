"""What a run was, in words: its name, one line, and a methods paragraph for a paper."""

from hvna.analysis.run_info import Counts, ExtractInfo, GazeInfo, RunInfo
from hvna.analysis.statistics import REFIT_BITS, REFIT_FACTOR
from hvna.maps.store import GRID
from hvna.metrics import MIN_IMAGES
from hvna.models.info import ModelInfo, PriorInfo, SupervisionInfo, TrainingLength
from hvna.report.text_tables import counted, listed
from hvna.training.settings import ADAPTER_RATE

_MODES = {
    "multitask": "in batches that alternated with the plain ones",
    "finetune": "by fine-tuning",
    "gaze_only": "as its only training",
}
_LOSSES = {
    "kl": "KL",
    "paired": "KL and a logistic loss on matching an image's questions to their maps, at",
    "chartgaze": "ChartGaze's loss at",
}
_CONTROLS = {
    "predicts_gaze": "its own maps of other images",
    "depends_on_question": "its maps of the image's other questions",
    "beyond_edges": "the size of the image's brightness gradient",
}


def name_model(run: RunInfo) -> str:
    return run.model.title if run.model else run.name or "the model"


def name_attention(run: RunInfo) -> str:
    if run.model and run.is_fitted:
        return f"the fitted readout of {run.model.title}'s heads"
    if run.model:
        return f"{run.model.title}'s attention"
    return f"the attention in “{run.name}”" if run.name else "the model's attention"


def name_gaze(simulated: bool) -> str:
    return "simulated gaze" if simulated else "human attention"


def describe_model(run: RunInfo) -> str:
    """The model and how its maps were read, but not its supervision."""
    if not (run.model and run.extract):
        return f"{name_model(run)}; method: maps read from files"
    model = _with_size(run.model)
    if run.model.features:
        model += f" on {listed(run.model.features)} features"
    if not run.gaze:
        return model
    kernel = f", {_kernel(run)}" if _kernel(run) else ""
    method = run.extract.source + " (fitted)" * run.is_fitted
    return f"{model}; method: {method}{_layer_and_head(run.extract)}{kernel}"


def describe_run(run: RunInfo) -> str:
    """One line that names the model, the method, the supervision and the blur."""
    start = f"Model: {describe_model(run)}; supervision: {_supervision_in_short(run.model)}"
    if not run.gaze:
        return f"{start}."
    blur = describe_blur(run.gaze)
    if run.calibration and run.calibration.gamma:
        blur += f", and {run.calibration.blur:g} of {GRID} cells fitted to the model's maps"
    return f"{start}; blur: {blur}."


def describe_counts(counts: Counts) -> str:
    return f"{counted(counts.questions, 'question')} on {counted(counts.images, 'image')}"


def describe_blur(gaze: GazeInfo) -> str:
    return f"{_blur(gaze)} on the gaze" if _blur(gaze) else "the gaze maps' own"


def _supervision_in_short(model: ModelInfo | None) -> str:
    if model is None:
        return "unknown"
    parts = []
    if supervised := model.supervised:
        parts.append(f"{supervised.mode} with {_targets(supervised)}, weight {supervised.weight:g}")
    if model.prior:
        parts.append(f"priors from {_prior_origin(model.prior, model.supervision)}")
    return listed(parts) or "none"


def _with_size(model: ModelInfo) -> str:
    return f"{model.title}-{model.mcan.size}" if model.mcan else model.title


def _targets(supervision: SupervisionInfo) -> str:
    if supervision.target != "human":
        return f"{supervision.target} control maps"
    return f"maps of {name_gaze(supervision.simulated)}"


def _prior_origin(prior: PriorInfo, supervision: SupervisionInfo | None) -> str:
    if prior.source == "predictor" and supervision:
        return f"a predictor trained on {_targets(supervision)}"
    return prior.source


def _layer_and_head(extract: ExtractInfo) -> str:
    if not extract.has_layers:
        return ""
    words = {"mean": "mean of layers", "last": "last layer"}
    layer = words.get(str(extract.layer), f"layer {extract.layer}")
    head = "mean of heads" if extract.head == "mean" else f"head {extract.head}"
    return f" ({layer}, {head})"


def _kernel(run: RunInfo) -> str:
    if not (run.remap and run.model and run.model.has_regions):
        return ""
    if run.remap.kernel == "gaussian":
        return f"regions as Gaussians of sigma {run.remap.sigma:g} pixels"
    return f"each region's weight {'added' if run.remap.fill == 'add' else 'spread'} over its box"


def _blur(gaze: GazeInfo) -> str:
    if gaze.blur_degrees:
        return f"sigma {gaze.blur_degrees:.2g} degrees"
    return f"sigma {gaze.blur:g} pixels" if gaze.blur else ""


def methods(run: RunInfo) -> str:
    sentences = _model(run.model, run.extract) if run.model and run.extract else []
    if run.device:
        sentences.append(f"It ran on {'the CPU' if run.device == 'cpu' else run.device}.")
    if run.gaze:
        sentences += [_attention(run), *_study(run), _gaze(run.gaze, run.counts), *_scores(run)]
    if run.note:
        sentences.append(run.note)
    if run.versions:
        sentences.append(f"Software: {', '.join(' '.join(pair) for pair in run.versions.items())}.")
    return " ".join(sentences)


def _model(model: ModelInfo, extract: ExtractInfo) -> list[str]:
    if model.features:
        return _network(model, listed(model.features))
    if not model.dtype:
        return [f"The answers came from {model.title}."]
    name = f"{model.title} at revision {model.revision}" if model.revision else model.title
    if model.base:
        name += f", a LoRA adapter merged into {model.base.title},"
    instruction = f", with the instruction “{extract.instruction}”" if extract.instruction else ""
    images = f", on images of up to {model.max_pixels:,} pixels" if model.max_pixels else ""
    sentences = [f"{name} answered greedily in {model.dtype}{images}{instruction}."]
    if supervised := model.supervised:
        where = " in another study" if model.from_another_study else ""
        sentences.append(
            f"A LoRA adapter of rank {supervised.lora_rank} had been trained{where} with Adam "
            f"(batches of {supervised.lora_batch_size}, seed {model.seed}) on the answers."
        )
        sentences.append(_supervision(supervised, model))
    return sentences


def _network(model: ModelInfo, features: str) -> list[str]:
    layers = f" with {counted(model.san.layers, 'attention layer')}" if model.san else ""
    sentences = [f"{_with_size(model)}{layers} read {features} features."]
    if train := model.train:
        where = " in another study" if model.from_another_study else ""
        glove = f", from the word vectors in {model.glove}" if model.glove else ""
        sentences.append(
            f"It was trained{where} for {_length(model.trained, train.epochs, train.max_steps)} "
            f"with Adam (learning rate up to {train.rate:g}, batches of {train.batch_size}, "
            f"{train.loss.replace('_', '-')} loss, seed {model.seed}){glove}."
        )
    else:
        sentences.append(f"Its weights came from {model.checkpoint}.")
    if model.supervised:
        sentences.append(_supervision(model.supervised, model))
    if model.prior:
        origin = _prior_origin(model.prior, model.supervision)
        sentences.append(f"Priors from {origin} entered its self-attention.")
    return sentences


def _length(ran: TrainingLength | None, epochs: int, max_steps: int | None) -> str:
    """What `ran`, where that was recorded, and else the settings that limited it."""
    if ran:
        steps = counted(ran.steps, "step")
        return steps if ran.steps == max_steps else f"{counted(ran.epochs, 'epoch')} ({steps})"
    if max_steps:
        return f"{counted(epochs, 'epoch')} or {counted(max_steps, 'step')}, whichever came first,"
    return counted(epochs, "epoch")


def _supervision(supervision: SupervisionInfo, model: ModelInfo) -> str:
    how = _MODES[supervision.mode]
    if supervision.mode == "finetune":
        max_steps = model.train.max_steps if model.train else None
        how += f" for {_length(model.finetuned, supervision.finetune_epochs, max_steps)}"
        if model.family:
            how += f" from a learning rate of {ADAPTER_RATE * supervision.finetune_rate:g}"
        else:
            how += f" at {supervision.finetune_rate:g} times the learning rate"
    if not supervision.weight:
        return (
            f"As a control, it learnt the answers of {supervision.questions:,} questions that "
            f"have gaze {how}, with no loss on its attention."
        )
    extended = ", and a predictor's for the other questions," if supervision.extend else ""
    loss = _LOSSES[supervision.loss]
    first = f" on its first {supervision.layers} layers" if supervision.layers != "auto" else ""
    return (
        f"Its attention was supervised with {supervision.questions:,} {_targets(supervision)}"
        f"{extended} {how}, with {loss} weight {supervision.weight:g}{first}."
    )


def _attention(run: RunInfo) -> str:
    if not (run.extract and run.remap):
        return "The machine's maps were read from files."
    if run.is_fitted:
        return (
            "A readout was fitted to the gaze: a softmax over a weighted sum of every head's "
            "blurred log attention and the log centre bias, with a ridge chosen within the "
            "training images."
        )
    neutral = (
        f", divided by the raw attention for “{run.extract.neutral}”,"
        if run.extract.neutral
        else ""
    )
    if side := run.extract.windows:
        neutral = f", from hiding the tokens in each of {side}x{side} windows,"
    kernel = f", with {_kernel(run)}" if _kernel(run) else ""
    return (
        f"Its {run.extract.source} attention{_layer_and_head(run.extract)}{neutral} was rendered "
        f"at {run.remap.size}x{run.remap.size} cells{kernel}."
    )


def _study(run: RunInfo) -> list[str]:
    sentences = []
    if counts := run.counts:
        scored = counted(counts.questions, "question")
        if run.images_known:
            scored += f" on {counted(counts.images, 'image')}"
        else:
            scored += ", each taken to be on an image of its own"
        if counts.fixations and counts.viewers:
            scored += f", with {counted(counts.fixations, 'fixation')} of "
            scored += f"{counted(counts.viewers, 'viewer')} (a median of "
            scored += f"{counts.median_viewers:g} a question)"
        elif counts.median_viewers:
            scored += f", with the maps of a median of {counts.median_viewers:g} viewers each"
        else:
            scored += "; the files do not say how many viewers there were"
        sentences.append(f"The scores cover {scored}.")
    if run.holdout and (size := run.holdout.size):
        amount = f"{size:.0%} of the images with gaze"
        if size >= 1:
            amount = f"the images of about {size:,} questions with gaze, or fewer in a small study"
        sentences.append(f"The hold-out (seed {run.holdout.seed}) took {amount}.")
    return sentences


def _gaze(gaze: GazeInfo, counts: Counts | None) -> str:
    if _blur(gaze):
        made = f"were made from fixations, blurred with {_blur(gaze)}"
        made += " and weighted by duration" if gaze.weighted_by_duration else ""
        made += ", with each viewer weighing the same"
    elif counts and counts.median_viewers:
        made = "were averaged over viewers, with each weighing the same"
    else:
        made = "were read from files"
    if gaze.data_set:
        subset = f" ({gaze.subset})" if gaze.subset else ""
        made = f"came from {gaze.data_set}{subset} and {made}"
    return f"Maps of {name_gaze(gaze.simulated)} {made}."


def _scores(run: RunInfo) -> list[str]:
    assert run.resize
    counts, has_gain = run.counts, run.is_fitted or bool(run.calibration and run.calibration.folds)
    nss = ""
    if counts and counts.fixations:
        nss = "; nss is the unresized map's mean z-score at the fixations"
    sentences = _information_gain(run)
    sentences.append(
        f"Uncalibrated maps were compared at {run.resize.size}x{run.resize.size} cells after "
        f"{run.resize.method} resizing: cc is Pearson's correlation, rho is Spearman's with "
        "average ranks, auc takes the cells above the human map's mean as positives, and jsd is "
        f"the Jensen-Shannon divergence in nats{nss}."
    )
    if counts and counts.images < MIN_IMAGES:
        return sentences
    refit = (
        f"; for information gain they are widened by the factor {REFIT_FACTOR:g} and, in "
        f"quadrature, by {REFIT_BITS:g} bits over the number of images, to allow for the fit"
    )
    sentences.append(
        "Tests are two-sided sign flips of images. Intervals (95%) are over images: the wider of "
        "Student's and a symmetric bootstrap-t, in Wilson's form for bounded scores"
        f"{refit if has_gain else ''}."
    )
    if run.model and run.model.seed is not None:
        sentences.append("They do not cover the training seed.")
    return sentences


def _information_gain(run: RunInfo) -> list[str]:
    fit, counts = run.calibration, run.counts
    if run.is_fitted:
        return [
            f"Its information gain (Kümmerer, Wallis and Bethge 2015) was measured at "
            f"{GRID}x{GRID} cells over a centre bias, in cross-validation by image. It was tested "
            "against the same readout of the heads for other questions."
        ]
    if not (fit and fit.folds and counts):
        return []
    gaze = "each fixation counting once" if counts.fixations else "under the human map"
    found = f"medians {fit.blur:g} cells, {fit.offset:g}, {fit.gamma:.2f} and {fit.beta:.2f}"
    sentences = [
        f"Information gain (Kümmerer, Wallis and Bethge 2015) was measured at {GRID}x{GRID} cells, "
        f"{gaze}, over a centre bias from the gaze on other images.",
        "The map's blur, offset and exponent and the centre bias's exponent were fitted by maximum "
        f"likelihood in {fit.folds}-fold cross-validation by image "
        f"({found if fit.gamma else 'the map got no weight in most folds'}).",
    ]
    answered = [key for key, answer in run.verdict.items() if answer != "cannot tell"]
    if tested := [name for key, name in _CONTROLS.items() if key in answered]:
        sentences.append(f"The model was tested against {listed(tested)}, calibrated likewise.")
    if (counts.median_viewers or 0) > 1:
        sentences.append("The ceiling is the gain of the other viewers' gaze for each viewer's.")
    return sentences
