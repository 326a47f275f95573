"""From a study's questions, shards and supervision to a trained model and its curves."""

from pathlib import Path

import msgspec
import pandas as pd
import torch

from hvna.compute import pick_device
from hvna.data.features.store import Stores
from hvna.data.questions import majority
from hvna.io import InputError, say
from hvna.models.mcan import SIZES, Mcan, McanConfig
from hvna.models.san import San, SanConfig
from hvna.models.settings import McanSettings, SanSettings
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary
from hvna.resume import CheckpointFolder
from hvna.store import Metadata
from hvna.training.curves import Epoch
from hvna.training.datasets import AnswerDataset, AttentionDataset, SupervisedDataset
from hvna.training.glove import read_glove
from hvna.training.settings import Plan, PriorSettings, TrainSettings
from hvna.training.supervision import Supervision
from hvna.training.trainer import Fit

# The predictor of human attention is the smallest MCAN, trained on attention alone.
_PREDICTOR = McanSettings(size="tiny", box_features=True, dropout=0.1)
_PREDICTOR_LEARNING_RATE = 0.002

PriorLayers = tuple[tuple[int, ...], tuple[int, ...]]  # of the words, and of the image


def train_model(
    offered: pd.DataFrame,
    validation: pd.DataFrame,
    stores: Stores,
    plan: Plan,
    supervision: Supervision,
    prior_files: tuple[pd.DataFrame, Metadata] | None = None,
    checkpoints: CheckpointFolder | None = None,
) -> tuple[TrainedModel, list[Epoch]]:
    """Every mode has the same vocabulary, initial weights and steps of the plain dataset."""
    answered = _with_answers(offered)
    vocabulary = Vocabulary.build(
        answered["question"], answered["answers"], plan.train.max_words, plan.train.max_answers
    )
    training, mode = _learnable(answered, vocabulary, plan.train), supervision.settings.mode
    predictor = None
    if plan.prior.source == "predictor" or supervision.settings.extend:
        predictor = _train_predictor(vocabulary, stores, plan, supervision, checkpoints)

    priors: Mcan | pd.DataFrame | None = None
    has_words = has_image = False
    if plan.prior.source == "predictor":
        priors, has_image = predictor, True
        has_words = any(weights.any() for weights in supervision.targets["words"])
    elif prior_files:
        priors = prior_files[0].set_index("question_id")
        has_words, has_image = prior_files[1]["words"], prior_files[1]["image"]
    layers: PriorLayers = (), ()
    if plan.mcan and priors is not None:
        layers = prior_layers(plan.prior, plan.mcan, has_words, has_image)
        say(f"Priors enter the words' layers {list(layers[0])} and the image's {list(layers[1])}.")
    network = new_network(plan.network, vocabulary, stores, plan.seed, plan.glove, layers)
    model = TrainedModel(network, vocabulary, stores, priors, plan.train.loss)

    datasets = [] if mode == "gaze_only" else [AnswerDataset(training)]
    name = f"MCAN-{plan.mcan.size}" if plan.mcan else "SAN"
    count = len(supervision.targets if mode == "gaze_only" else training)
    say(
        f"Training {name} on {count:,} questions ({' and '.join(stores)} features, {model.device})."
    )
    if mode != "none":
        datasets.append(_supervised(training, supervision, predictor))
    return model, Fit(model, datasets, validation, plan.train, plan.seed, len(training)).run(
        checkpoints
    )


def finetune(
    model: TrainedModel,
    offered: pd.DataFrame,
    validation: pd.DataFrame,
    plan: Plan,
    supervision: Supervision,
    checkpoints: CheckpointFolder,
) -> list[Epoch]:
    """Supervised batches alone, at a constant, lower learning rate, with a new optimiser."""
    predictor, given = None, supervision.settings
    if given.extend:
        offered = _learnable(_with_answers(offered), model.vocabulary, plan.train)
        predictor = _train_predictor(model.vocabulary, model.stores, plan, supervision, checkpoints)
    learning_rate = plan.train.rate * given.finetune_rate
    settings = _constant_rate(plan.train, learning_rate, given.epochs)
    dataset = _supervised(offered, supervision, predictor)
    return Fit(model, [dataset], validation, settings, plan.seed, len(dataset.questions)).run(
        checkpoints
    )


def _with_answers(offered: pd.DataFrame) -> pd.DataFrame:
    answered = offered[offered["answers"].map(len) > 0]
    if answered.empty:
        raise InputError(
            "the study has no training questions with answers. Add an answer column or the split "
            "that questions.train names, lower supervision.holdout, or set "
            "model.name=Salesforce/blip-vqa-base."
        )
    if unanswered := len(offered) - len(answered):
        say(f"Left out, training questions without answer: {unanswered:,}.")
    return answered


def _learnable(
    answered: pd.DataFrame, vocabulary: Vocabulary, train: TrainSettings
) -> pd.DataFrame:
    if train.labels == "soft":
        return answered
    known = answered["answers"].map(majority).isin(vocabulary.answers)
    if rare := int((~known).sum()):
        say(f"Left out, training questions with an answer past train.max_answers: {rare:,}.")
    return answered[known]


def _supervised(
    training: pd.DataFrame, supervision: Supervision, predictor: Mcan | None
) -> AnswerDataset:
    settings, supervised = supervision.settings, supervision.targets
    say(f"Supervision: {settings.mode}, with {len(supervised):,} {settings.target} maps.")
    if not settings.extend:
        return SupervisedDataset(supervised, settings.attention_weight)
    others = training[~training["question_id"].isin(supervised["question_id"])]
    say(f"The predictor gives the maps of {len(others):,} more questions.")
    everything = pd.concat([supervised, others], ignore_index=True)
    return SupervisedDataset(everything, settings.attention_weight, predictor)


def _train_predictor(
    vocabulary: Vocabulary,
    stores: Stores,
    plan: Plan,
    supervision: Supervision,
    checkpoints: CheckpointFolder | None,
) -> Mcan:
    say(f"Training the predictor of attention on {len(supervision.targets):,} maps.")
    network = new_network(_PREDICTOR, vocabulary, stores, plan.seed)
    assert isinstance(network, Mcan)
    model, epochs = TrainedModel(network, vocabulary, stores), plan.prior.predictor_epochs
    settings = _constant_rate(plan.train, _PREDICTOR_LEARNING_RATE, epochs)
    supervised = supervision.targets
    fit = Fit(
        model, [AttentionDataset(supervised)], supervised[:0], settings, plan.seed, len(supervised)
    )
    fit.run(checkpoints, "predictor", report_every=epochs)
    return network


def _constant_rate(train: TrainSettings, learning_rate: float, epochs: int) -> TrainSettings:
    schedule = {"warmup_epochs": 0, "decay_after": (), "step_decay": 1.0}
    return train.model_copy(update={"rate": learning_rate, "epochs": epochs} | schedule)


def new_network(
    settings: McanSettings | SanSettings,
    vocabulary: Vocabulary,
    stores: Stores,
    seed: int,
    glove: Path | None = None,
    priors: PriorLayers = ((), ()),
) -> Mcan | San:
    """Its initial weights depend on the seed alone."""
    vectors = read_glove(glove, vocabulary.words) if glove else None
    words, answers = len(vocabulary.words), len(vocabulary.answers)
    feature_sizes = {kind: store.size for kind, store in stores.items()}
    torch.manual_seed(seed)
    network: Mcan | San
    if isinstance(settings, SanSettings):
        network = San(
            SanConfig(
                words=words,
                answers=answers,
                feature_sizes=feature_sizes,
                layers=settings.layers,
                embedding_size=settings.word_width if vectors is None else vectors.shape[1],
                lstm_size=settings.lstm_width,
                lstm_layers=settings.lstm_layers,
                attention_size=settings.attention_width,
                normalise=settings.normalise,
                initial_range=settings.initial_range,
                dropout=settings.dropout,
            )
        )
    else:
        size = SIZES[settings.size]
        if vectors is not None:
            size = msgspec.structs.replace(size, embedding_size=vectors.shape[1])
        network = Mcan(
            McanConfig(
                size=size,
                words=words,
                answers=answers,
                feature_sizes=feature_sizes,
                box_features=settings.box_features,
                dropout=settings.dropout,
                word_prior_layers=priors[0],
                image_prior_layers=priors[1],
            )
        )
    if vectors is not None:
        network.embedding.weight.data.copy_(torch.from_numpy(vectors))
    return network.to(pick_device())


def prior_layers(prior: PriorSettings, mcan: McanSettings, words: bool, image: bool) -> PriorLayers:
    """Where priors enter, given which kinds there are."""
    layers = SIZES[mcan.size].layers
    image_layers = (min(2, layers),) if prior.image_layers == "auto" else prior.image_layers
    for key, chosen in (("word_layers", prior.word_layers), ("image_layers", image_layers)):
        if max(chosen, default=0) > layers:
            raise InputError(
                f"params.yaml: prior.{key}: the model has {layers}. Use 1 to {layers}."
            )
    used = prior.word_layers if words else (), image_layers if image else ()
    if not any(used):
        kinds = " and ".join(kind for kind, has in (("word", words), ("image", image)) if has)
        raise InputError(f"params.yaml: prior: there are {kinds} priors, but no layer takes them.")
    return used
