"""How the official VQA scorer cleans an answer, quirks included."""

import re
from functools import lru_cache

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_THOUSANDS = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_MAX_PERIODS = 32
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split())}
_ARTICLES = ("a", "an", "the")
_CONTRACTED = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't
    hadn't've hasn't haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am
    might've mightn't mightn't've must've mustn't needn't not've o'clock oughtn't shan't
    she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd
    someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've
    weren't what'll what're what's what've when's where'd where's where've who'd who'd've who'll
    who's who've why'll why're why's won't would've wouldn't wouldn't've y'all y'all'd've
    y'all'll you'd you'd've you'll you're you've
"""
# Each is restored from any spelling that lacks one apostrophe. The last entry runs backwards in
# the official table too.
_CONTRACTIONS = {
    word[:place] + word[place + 1 :]: word
    for word in _CONTRACTED.split()
    for place, letter in enumerate(word)
    if letter == "'"
} | {"somebody'd": "somebodyd"}
_REMEMBERED = 2**18  # millions of answers are a few hundred thousand different texts


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(_REMEMBERED)
def strip_punctuation(answer: str) -> str:
    cleaned, has_thousands = answer, _THOUSANDS.search(answer)
    for mark in _MARKS:
        deleted = has_thousands or f"{mark} " in answer or f" {mark}" in answer
        cleaned = cleaned.replace(mark, "" if deleted else " ")
    return _PERIOD.sub("", cleaned, count=_MAX_PERIODS)


@lru_cache(_REMEMBERED)
def normalise(answer: str) -> str:
    words = (_DIGITS.get(word, word) for word in strip_punctuation(trim(answer)).lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def tidy(answer: str) -> str:
    """A chat model's answer as the data sets write theirs: lower case, with no full stop."""
    return answer.strip().rstrip(".").lower()
