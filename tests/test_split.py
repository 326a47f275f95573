import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hvna.data.split import HoldoutPlan, assign_roles
from hvna.io import InputError
from tests.helpers import run_stages


def table(rows):
    questions = pd.DataFrame(rows, columns=["image_id", "split", "gaze"]).astype({"image_id": str})
    return questions.assign(question_id=questions.index.astype(str))


def roles(questions, size, seed=0):
    with_gaze = questions["question_id"][questions["gaze"]]
    return assign_roles(questions, with_gaze, HoldoutPlan(size=size, seed=seed))


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.sampled_from(["train", "eval"]), st.booleans()), min_size=1
    ),
    st.sampled_from([None, 0.3, 0.9, 1, 4, 1000]),
)
def test_nothing_on_a_supervised_image_is_evaluated_and_nothing_held_out_is_trained_on(rows, size):
    found = roles(table(rows), size)
    assert not set(found.supervised["image_id"]) & set(found.evaluation["image_id"])
    held = found.evaluation.query("split == 'train'")
    assert not set(held["image_id"]) & set(found.training["image_id"])
    assert found.supervised["gaze"].all()
    assert set(found.training["split"]) <= {"train"}


def test_a_number_of_questions_comes_from_the_training_split_in_whole_images():
    questions = table([(n // 3, "train", n % 3 > 0) for n in range(300)] + [(999, "eval", True)])
    found = roles(questions, 21)
    assert found.evaluation["split"].value_counts().to_dict() == {"train": 22, "eval": 1}
    assert (len(found.training), len(found.supervised)) == (300 - 33, 200 - 22)
    assert len(roles(questions, 3000).supervised) == 100


def test_the_hold_out_follows_its_seed_and_not_the_order_of_rows():
    questions = table([(n // 2, "eval", n < 100) for n in range(120)])
    first, backwards, other = (
        set(roles(rows, 0.4, seed).evaluation["question_id"])
        for rows, seed in ((questions, 0), (questions[::-1], 0), (questions, 1))
    )
    assert first == backwards != other
    assert len(first) == 40 + 20


def test_with_no_hold_out_there_is_nothing_to_teach_with(study):
    with pytest.raises(InputError, match=r"set supervision\.holdout=0\.5 in every run"):
        run_stages("supervision.holdout=null", "supervision.mode=multitask")
