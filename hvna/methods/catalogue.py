"""The one list of attention methods. To add one, write its function in weights.py and list it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from hvna.io import InputError
from hvna.methods import paths, spatial, weights
from hvna.methods.settings import ExtractSettings
from hvna.methods.weights import TokenWeights
from hvna.models.base import Capabilities, ModelOutput, Sample, VQAModel
from hvna.store import Metadata

_NEEDS = {
    "gradients": "gradients",
    "token_to_token": "attention between tokens",
    "paths": "attention between tokens",
    "layers": "several heads",
    "fixed_tokens": "the same image tokens for every question",
    "log_probs": "its answers' probabilities",
    "masks": "answers with some image tokens masked",
    "reduction": "an attentional reduction",
    "stacked": "a stack of attention layers",
}


@dataclass(frozen=True)
class Method:
    function: Callable[[VQAModel, Sequence[Sample], ModelOutput, ExtractSettings], TokenWeights]
    needs: Collection[str] = ()
    """Of `Capabilities.gives`, or of what `_given_by` adds."""
    has_layers: bool = True
    """Whether `extract.layer` and `extract.head` apply."""
    needs_neutral: bool = False
    """Whether each image's batch must also hold the question `extract.neutral`."""
    settings: Collection[str] = ()
    """The further keys of `ExtractSettings` that it follows."""
    is_fitted: bool = False
    """Whether it only stores every head, from which scoring fits a map to the gaze."""

    def layers_and_heads(self, model: Capabilities) -> tuple[int, int]:
        if not self.has_layers:
            return 1, 1
        if "token_to_token" in self.needs:
            return model.token_to_token_layers_and_heads
        return model.layers_and_heads


METHODS = {
    # The theses' names for MCAN's and SAN's raw attention.
    "reduction": Method(weights.raw, needs={"reduction"}),
    "stacked": Method(weights.raw, needs={"stacked"}),
    "raw": Method(weights.raw),
    "gradient": Method(weights.gradient, needs={"gradients"}),
    "contrast": Method(weights.contrast, needs={"fixed_tokens"}, needs_neutral=True),
    "influence": Method(weights.influence, needs={"gradients", "fixed_tokens"}, needs_neutral=True),
    "self": Method(weights.self_attention, needs={"token_to_token"}),
    "guided": Method(weights.guided, needs={"token_to_token"}),
    "rollout": Method(paths.rollout, needs={"paths"}, has_layers=False),
    "flow": Method(paths.flow, needs={"paths"}, has_layers=False),
    "relevance": Method(paths.relevance, needs={"paths", "gradients"}, has_layers=False),
    "heads": Method(spatial.localising_heads, needs={"layers"}, has_layers=False),
    "occlusion": Method(
        spatial.occlusion, needs={"log_probs", "masks"}, has_layers=False, settings={"windows"}
    ),
    "readout": Method(weights.raw, needs={"layers"}, has_layers=False, is_fitted=True),
}


def _given_by(model: Capabilities) -> set[str]:
    """With what follows from the rest."""
    implied = {
        "paths": "token_to_token" in model.gives,
        "layers": model.layers_and_heads != (1, 1),
        "fixed_tokens": not model.tokens_follow_question,
    }
    return {*model.gives, *filter(implied.__getitem__, implied)}


def methods_of(model: Capabilities) -> list[str]:
    """The methods that the model can serve, each under its first name."""
    names: dict[object, str] = {}
    for name, method in METHODS.items():
        if set(method.needs) <= _given_by(model):
            names.setdefault((method.function, method.is_fitted), name)
    return list(names.values())


def methods_with_layers(model: Capabilities) -> list[str]:
    return [name for name in methods_of(model) if METHODS[name].layers_and_heads(model) != (1, 1)]


def require(model: Capabilities, needs: Collection[str], what: str, fix: str) -> None:
    if lacking := [_NEEDS.get(need, need) for need in needs if need not in _given_by(model)]:
        reason = f", since {model.limitation}" if model.limitation else ""
        raise InputError(
            f"{what} needs {' and '.join(lacking)}, which this model does not give{reason}. {fix}"
        )


def resolve_method(model: Capabilities, settings: ExtractSettings) -> ExtractSettings:
    """`settings`, with what `auto` means for this model. What it cannot serve is refused."""
    name = model.default_method if settings.source == "auto" else settings.source
    others = f"Use one of {', '.join(methods_of(model))}."
    if name not in METHODS:
        raise InputError(f"extract.source: there is no method '{name}'. {others}")
    require(model, METHODS[name].needs, f"extract.source: {name}", others)

    layer = model.default_layer if settings.layer == "auto" else settings.layer
    layers, heads = METHODS[name].layers_and_heads(model)
    is_chosen = (layer, settings.head) != (model.default_layer, "mean")
    if is_chosen and (layers, heads) == (1, 1) and (layered := methods_with_layers(model)):
        raise InputError(
            f"extract: layer and head need source {' or '.join(layered)}. Else use auto and mean."
        )
    for key, value, count in (("layer", layer, layers), ("head", settings.head, heads)):
        if isinstance(value, int) and value > count:
            raise InputError(f"extract.{key}: the model has {count}. Use 1 to {count}.")
    return settings.model_copy(update={"source": name, "layer": layer})


def describe_method(model: Capabilities, settings: ExtractSettings) -> Metadata:
    """The resolved `settings` that have a bearing on this model's results."""
    method = METHODS[settings.source]
    keys = {"answer", "source", "layer", "head", *model.settings, *method.settings}
    if method.needs_neutral:
        keys.add("neutral")
    has_layers = method.layers_and_heads(model) != (1, 1)
    fitted = {"is_fitted": True} if method.is_fitted else {}
    return settings.model_dump(include=keys) | {"has_layers": has_layers} | fitted
