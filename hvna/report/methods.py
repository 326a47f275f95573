"""What a run was, in words: its name, one line, and a methods paragraph for a paper."""

from hvna.core.store import Notes
from hvna.maps.store import GRID
from hvna.metrics.catalogue import MIN_IMAGES
from hvna.metrics.statistics import REFIT_BITS, REFIT_FACTOR
from hvna.report.text_tables import counted, listed

_MODES = {
    "multitask": "in batches that alternated with the plain ones",
    "finetune": "by fine-tuning",
    "gaze_only": "as its only training",
}
_UNTOLD = "cannot tell"
_ORIGINS = {"air_d": "AiR-D", "mhug": "VQA-MHUG", "hat": "VQA-HAT"}


def has_information_gain(notes: Notes) -> bool:
    """Results that hvna 0.2.0 stored have none."""
    return "calibration" in notes


def name_model(notes: Notes) -> str:
    if "model" not in notes:
        return str(notes.get("name", "the model"))
    model, name = notes["model"], str(notes["model"]["name"])
    if name in ("mcan", "san"):
        return name.upper()
    # A folder's path is the user's own business, and the page is sent to others.
    return name if model.get("revision") else name.rstrip("/").split("/")[-1]


def name_attention(notes: Notes) -> str:
    if "model" in notes:
        return f"{name_model(notes)}'s attention"
    return f"the attention in “{notes['name']}”" if "name" in notes else "the model's attention"


def name_gaze(notes: Notes) -> str:
    return "simulated gaze" if notes["gaze"].get("simulated") else "human attention"


def describe_model(notes: Notes) -> str:
    """The model and how its maps were read, but not its supervision."""
    if "extract" not in notes:
        return f"{name_model(notes)}; method: maps read from files"
    features = listed(notes["model"].get("features", ()))
    model = f"{_with_size(notes)} on {features} features" if features else name_model(notes)
    kernel = f", {_kernel(notes)}" if _kernel(notes) else ""
    return f"{model}; method: {notes['extract']['source']}{_place(notes)}{kernel}"


def describe_run(notes: Notes) -> str:
    """One line that names the model, the method, the supervision and the blur."""
    parts = [f"Model: {describe_model(notes)}", f"supervision: {_supervision_in_short(notes)}"]
    blur = describe_blur(notes["gaze"])
    if (fit := notes.get("calibration")) and fit["gamma"]:
        blur += f", and {fit['blur']:g} of {GRID} cells fitted to the model's maps"
    return f"{'; '.join(parts)}; blur: {blur}."


def describe_blur(gaze: Notes) -> str:
    return f"{_blur(gaze)} on the gaze" if _blur(gaze) else "the gaze maps' own"


def _supervision_in_short(notes: Notes) -> str:
    if "model" not in notes:
        return "unknown"
    model, parts = notes["model"], []
    supervision = model.get("supervision", {})
    if supervision.get("mode", "none") != "none":
        weight = supervision["weight"]
        parts.append(f"{supervision['mode']} with {_targets(supervision)}, weight {weight:g}")
    if "prior" in model:
        parts.append(f"priors from {_prior_origin(model)}")
    return listed(parts) or "none"


def _with_size(notes: Notes) -> str:
    mcan = notes["model"].get("mcan")
    return name_model(notes) + (f"-{mcan['size']}" if mcan else "")


def _targets(supervision: Notes) -> str:
    if supervision["target"] != "human":
        return f"{supervision['target']} control maps"
    return "maps of simulated gaze" if supervision.get("simulated") else "maps of human attention"


def _prior_origin(model: Notes) -> str:
    if model["prior"]["source"] == "files":
        return "files"
    return f"a predictor trained on {_targets(model['supervision'])}"


def _place(notes: Notes) -> str:
    reading, is_ours = notes["extract"], "features" in notes["model"]
    if is_ours and reading["source"] in ("reduction", "rollout", "gradient"):
        return ""
    layer = {"mean": "mean of layers", "last": "last layer"}.get(reading["layer"])
    head = "mean of heads" if reading["head"] == "mean" else f"head {reading['head']}"
    return f" ({layer or 'layer ' + str(reading['layer'])}, {head})"


def _kernel(notes: Notes) -> str:
    remap = notes["remap"]
    if "region" not in notes["model"].get("features", {}):
        return ""
    if remap["kernel"] == "gaussian":
        return f"regions as Gaussians of sigma {remap['sigma']:g} pixels"
    return f"each region's weight {'added' if remap['fill'] == 'add' else 'spread'} over its box"


def _blur(gaze: Notes) -> str:
    if "blur_degrees" in gaze:
        return f"sigma {gaze['blur_degrees']:.2g} degrees"
    return f"sigma {gaze['blur']:g} pixels" if "blur" in gaze else ""


def methods(notes: Notes) -> str:
    sentences = [*_model(notes), _attention(notes), *_study(notes), _gaze(notes), *_scores(notes)]
    if versions := notes.get("versions"):
        sentences.append(f"Software: {', '.join(' '.join(pair) for pair in versions.items())}.")
    return " ".join(sentences)


def _model(notes: Notes) -> list[str]:
    if not (model := notes.get("model")):
        return []
    if "features" not in model:
        revision = f" at revision {model['revision']}" if model["revision"] else ""
        asked = notes["extract"].get("instruction") if model.get("family") != "BLIP" else None
        instructed = f", with the instruction “{asked}”" if asked else ""
        precision = model.get("dtype", "float32")
        if "base" in model:
            revision += f", a LoRA adapter merged into {name_model({'model': model['base']})},"
        return [f"{name_model(notes)}{revision} answered greedily in {precision}{instructed}."]
    layers = f" with {counted(model['san']['layers'], 'attention layer')}" if "san" in model else ""
    sentences = [f"{_with_size(notes)}{layers} read {listed(model['features'])} features."]
    if train := model.get("train"):
        glove = f", from the word vectors in {model['glove']}" if model.get("glove") else ""
        sentences.append(
            f"It was trained for {_length(model.get('trained'), train)} with Adam (learning rate "
            f"up to {train['rate']:g}, batches of {train['batch_size']}, "
            f"{train['loss'].replace('_', '-')} loss, seed {model['seed']}){glove}."
        )
    else:
        sentences.append(f"Its weights came from {model['checkpoint']}.")
    if (supervision := model.get("supervision", {})).get("mode", "none") != "none":
        sentences.append(_supervision(supervision, model))
    if "prior" in model:
        sentences.append(f"Priors from {_prior_origin(model)} entered its self-attention.")
    return sentences


def _length(ran: Notes | None, train: Notes) -> str:
    """What `ran`, where that was recorded, and else the settings that limited it."""
    limit = train.get("max_steps")
    if not ran:
        epochs = counted(train["epochs"], "epoch")
        return f"{epochs} or {counted(limit, 'step')}, whichever came first," if limit else epochs
    steps = counted(ran["steps"], "step")
    return steps if ran["steps"] == limit else f"{counted(ran['epochs'], 'epoch')} ({steps})"


def _supervision(supervision: Notes, model: Notes) -> str:
    how = _MODES[supervision["mode"]]
    if supervision["mode"] == "finetune":
        train = model.get("train", {}) | {"epochs": supervision["finetune_epochs"]}
        how += f" for {_length(model.get('finetuned'), train)}"
        how += f" at {supervision['finetune_rate']:g} times the learning rate"
    if not supervision["weight"]:
        return (
            f"As a control, it learnt the answers of {supervision['questions']:,} questions that "
            f"have gaze {how}, with no loss on its attention."
        )
    extended = ", and a predictor's for the other questions," if supervision["extend"] else ""
    return (
        f"Its attention was supervised with {supervision['questions']:,} {_targets(supervision)}"
        f"{extended} {how}, with KL weight {supervision['weight']:g}."
    )


def _attention(notes: Notes) -> str:
    if "extract" not in notes:
        return "The machine's maps were read from files."
    reading, size = notes["extract"], notes["remap"]["size"]
    is_contrast = reading["source"] == "contrast"
    neutral = f", divided by that for “{reading.get('neutral')}”," if is_contrast else ""
    kernel = f", with {_kernel(notes)}" if _kernel(notes) else ""
    return (
        f"Its {reading['source']} attention{_place(notes)}{neutral} was rendered at "
        f"{size}x{size} cells{kernel}."
    )


def _study(notes: Notes) -> list[str]:
    sentences = []
    if counts := notes.get("counts"):
        scored = counted(counts["questions"], "question")
        if notes.get("images_known", True):
            scored += f" on {counted(counts['images'], 'image')}"
        else:
            scored += ", each taken to be on an image of its own"
        if "fixations" in counts:
            scored += f", with {counted(counts['fixations'], 'fixation')} of "
            scored += f"{counted(counts['viewers'], 'viewer')} (a median of "
            scored += f"{counts['median_viewers']:g} a question)"
        elif "median_viewers" in counts:
            scored += f", with the maps of a median of {counts['median_viewers']:g} viewers each"
        else:
            scored += "; the files do not say how many viewers there were"
        sentences.append(f"The scores cover {scored}.")
    if size := notes.get("holdout", {}).get("size"):
        amount = f"{size:.0%} of the images with gaze"
        if size >= 1:
            amount = f"the images of about {size:,} questions with gaze, or fewer in a small study"
        sentences.append(f"The hold-out (seed {notes['holdout']['seed']}) took {amount}.")
    return sentences


def _gaze(notes: Notes) -> str:
    gaze, counts = notes["gaze"], notes.get("counts", {})
    if _blur(gaze):
        made = f"were made from fixations, blurred with {_blur(gaze)}"
        made += " and weighted by duration" if gaze["weighted_by_duration"] else ""
        made += ", with each viewer weighing the same"
    elif "median_viewers" in counts:
        made = "were averaged over viewers, with each weighing the same"
    else:
        made = "were read from files"
    if origin := _ORIGINS.get(gaze.get("format")):
        subset = f" ({gaze['subset']})" if gaze.get("subset") else ""
        made = f"came from {origin}{subset} and {made}"
    return f"Maps of {name_gaze(notes)} {made}."


def _scores(notes: Notes) -> list[str]:
    side, counts = notes["resize"]["size"], notes.get("counts", {})
    nss = "; nss is the unresized map's mean z-score at the fixations" * ("fixations" in counts)
    sentences = [
        *_information_gain(notes),
        f"Uncalibrated maps were compared at {side}x{side} cells after "
        f"{notes['resize']['method']} resizing: cc is Pearson's correlation, "
        "rho is Spearman's with average ranks, auc takes "
        "the cells above the human map's mean as positives, and jsd is the Jensen-Shannon "
        f"divergence in nats{nss}.",
    ]
    if counts.get("images", MIN_IMAGES) < MIN_IMAGES:
        return sentences
    refit = (
        f"; for information gain they are widened by the factor {REFIT_FACTOR:g} and, in "
        f"quadrature, by {REFIT_BITS:g} bits over the number of images, to allow for the fit"
    )
    sentences.append(
        "Tests are two-sided sign flips of images. Intervals (95%) are over images: the wider of "
        "Student's and a symmetric bootstrap-t, in Wilson's form for bounded scores"
        f"{refit if notes.get('calibration') else ''}."
    )
    return sentences + ["They do not cover the training seed."] * ("seed" in notes.get("model", {}))


def _information_gain(notes: Notes) -> list[str]:
    if not (fit := notes.get("calibration")):
        return []
    counts, answers = notes["counts"], notes.get("verdict", {})
    gaze = "each fixation counting once" if "fixations" in counts else "under the human map"
    found = "medians {blur:g} cells, {offset:g}, {gamma:.2f} and {beta:.2f}".format(**fit)
    sentences = [
        f"Information gain (Kümmerer, Wallis and Bethge 2015) was measured at {GRID}x{GRID} cells, "
        f"{gaze}, over a centre bias from the gaze on other images.",
        "The map's blur, offset and exponent and the centre bias's exponent were fitted by maximum "
        f"likelihood in {fit['folds']}-fold cross-validation by image "
        f"({found if fit['gamma'] else 'the map got no weight in most folds'}).",
    ]
    controls = {
        "predicts_gaze": "its own maps of other images",
        "depends_on_question": "its maps of the image's other questions",
        "beyond_edges": "the size of the image's brightness gradient",
    }
    if tested := [name for key, name in controls.items() if answers.get(key, _UNTOLD) != _UNTOLD]:
        sentences.append(f"The model was tested against {listed(tested)}, calibrated likewise.")
    if counts.get("median_viewers", 0) > 1:
        sentences.append("The ceiling is the gain of the other viewers' gaze for each viewer's.")
    return sentences
