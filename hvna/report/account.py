"""What was read and what was left out, in words."""

from collections.abc import Mapping

from hvna.core.store import Notes
from hvna.report.text_tables import counted, listed

_OF_FIXATIONS = {
    "of_other_questions": "on questions that are not scored",
    "fixations_off_image": "off the image",
    "fixations_incomplete": "with no position or no duration",
}
_OF_FILES = ("files_not_read", "files_not_maps")


def describe_reading(gaze: Notes, left_out: Mapping[str, int]) -> list[str]:
    """`gaze` has the notes of the human maps."""
    read, told = gaze.get("read", {}), set[str]()
    lines = [_what_was_read(gaze)] if read else []
    if total := read.get("fixations"):
        counts = {why: {**left_out, **read}.get(key, 0) for key, why in _OF_FIXATIONS.items()}
        parts = [f"{count:,} {why}" for why, count in counts.items() if count]
        if read.get("other_questions"):
            parts[0] += f" ({read['other_questions']})"
        lost, told = sum(counts.values()), set(_OF_FIXATIONS)
        share = f"{lost:,} of those fixations ({lost / total:.1%}): {listed(parts)}"
        lines.append(f"Left out {share}." if lost else "All of those fixations are used.")
    if read.get("taken_to_fill_screen"):
        lines.append("Each image is taken to have filled the screen; if not, set gaze.shown.")
    for reason, count in left_out.items():
        if count and reason not in told:
            names = f" ({read['unread']})" if reason in _OF_FILES and read.get("unread") else ""
            lines.append(f"Left out, {reason.replace('_', ' ')}: {count:,}{names}.")
    return lines


def _what_was_read(gaze: Notes) -> str:
    read = gaze["read"]
    trackers = [name for name in read["formats"] if name != "table"]
    files = counted(read["files"], "gaze file") + (f" ({listed(trackers)})" if trackers else "")
    if "fixations" not in read:
        return f"Read {files} of maps."
    weights = "Durations weight the fixations in the maps"
    if not gaze["weighted_by_duration"]:
        weights = "No durations are used, so every fixation weighs the same"
    found = f"{counted(read['fixations'], 'fixation')} of {counted(read['viewers'], 'viewer')}"
    return f"Read {files}: {found}. {weights}."
