"""What each eye tracker's export calls its columns, and what its numbers mean."""

from dataclasses import dataclass, replace
from typing import Literal

from hvna.data.gaze.settings import TimeUnit

BOX = ("left", "top", "width", "height")  # of the image on the screen
SCREEN = ("screen_width", "screen_height")


@dataclass(frozen=True)
class Layout:
    """`titles` has each column's titles, separated by `|`, the best first.

    `stimulus` columns name the question or its image, and a `trial` may. `fixation_id` joins one
    fixation's rows.
    """

    name: str
    titles: dict[str, str]
    needs: tuple[str, ...] = ()  # the columns that tell this layout, beside x and y
    on_screen: bool = False  # positions are the screen's, not the image's
    in_fractions: bool = False
    y_upwards: bool = False
    start_unit: TimeUnit | None = "ms"  # None if it is a choice at export
    duration_unit: TimeUnit = "ms"
    # With a row per sample: `timed` if start is the sample's, `running` if the last row sums up.
    samples: Literal["timed", "running"] | None = None
    path: str = ""  # a regular expression for what the file's path says
    has_variables: bool = False  # any other column may be the experiment's name for the question


PLAIN = Layout(
    "table",
    {
        "question_id": "question_id",
        "image": "image|image_id|image_name",
        "stimulus": "stimulus",
        "viewer": "viewer|participant|participant_id|subject|subject_id",
        "fixation_id": "fixation_id|fixation_index",
        **{name: name for name in ("x", "y", "duration", "start", "correct")},
        **{name: name for name in ("eye", "valid", "simulated")},
    },
    needs=("viewer",),
)

_TOBII = Layout(
    "Tobii",
    {
        "viewer": "Participant name",
        "recording": "Recording name",
        "stimulus": "Presented Stimulus name|Presented Media name|MediaName|StimuliName|Media",
        "start": "Recording timestamp|Timestamp",
        "duration": "Eye movement event duration|Gaze event duration|FixationDuration",
        "event": "Eye movement type|GazeEventType|Event_type",
        "fixation_id": "Eye movement type index|FixationIndex",
        "width": "Presented Media width|MediaWidth",
        "height": "Presented Media height|MediaHeight",
        "screen_width": "Recording resolution width",
        "screen_height": "Recording resolution height",
    },
    start_unit=None,
    samples="timed",
)


def _tobii(**titles: str) -> Layout:
    """The titles of y and top are those of x and left, with Y for X."""
    for across, down in (("x", "y"), ("left", "top")):
        if across in titles:
            titles[down] = titles[across].replace("X", "Y")
    return replace(_TOBII, titles=_TOBII.titles | titles)


_TOBII_SCREEN = _tobii(
    x="Fixation point X [DACS px]|Fixation point X [RCS px]|Fixation point X",
    left="Presented Media position X [DACS px]|Presented Media position X [RCS px]",
)
_PUPIL_FOLDER = r"(?:(?P<viewer>.+?)(?:/exports/[^/]+)?(?:/surfaces)?/)?"
_PUPIL_CLOUD = {
    "viewer": "recording id",
    "start": "start timestamp",
    "duration": "duration",
    "fixation_id": "fixation id",
}
_VIEWER_IN_NAME = r"(?:.*/)?(?P<viewer>.+?)(?:[_ ](?:fixations|all_gaze|Events))?\.\w+(?:\.gz)?"

EYELINK = Layout(
    "EyeLink",
    {
        "viewer": "RECORDING_SESSION_LABEL|DATA_FILE",
        "trial": "TRIALID|TRIAL_INDEX",
        "x": "CURRENT_FIX_X",
        "y": "CURRENT_FIX_Y",
        "start": "CURRENT_FIX_START",
        "duration": "CURRENT_FIX_DURATION",
        "fixation_id": "CURRENT_FIX_INDEX",
        "eye": "EYE_USED",
        # Only hvna's reading of an .asc file has these.
        **{name: f"TRIAL_IMAGE_{name}" for name in (*BOX, "centred", *SCREEN)},
    },
    on_screen=True,
    path=_VIEWER_IN_NAME,
    has_variables=True,
)
# Data Viewer's own columns, as against the experiment's variables.
EYELINK_PREFIXES = (
    *("CURRENT_", "NEXT_", "PREVIOUS_", "LAST_", "IP_", "TRIAL_", "VIDEO_"),
    *("RECORDING_", "DATA_FILE", "EYE_USED"),
)

# The first that fits a header is used.
TRACKERS = (
    replace(_TOBII_SCREEN, needs=BOX, on_screen=True),
    replace(_tobii(x="Fixation point X [MCS norm]"), in_fractions=True),
    _tobii(x="Fixation point X [MCS px]|MappedFixationPointX"),
    replace(_TOBII_SCREEN, on_screen=True),
    EYELINK,
    Layout(
        "SMI BeGaze",
        {
            "stimulus": "Stimulus",
            "trial": "Trial",
            "event": "Event Type",
            "eye": "Event Type",
            "x": "Location X",
            "y": "Location Y",
            "start": "Start",
            "duration": "Duration",
            "fixation_id": "Number",
        },
        needs=("event",),
        on_screen=True,
        start_unit="us",
        duration_unit="us",
        path=_VIEWER_IN_NAME,
    ),
    Layout(
        "SMI BeGaze",
        {
            "viewer": "Participant",
            "stimulus": "Stimulus",
            "event": "Category",
            "eye": "Eye L/R",
            "x": "Fixation Position X",
            "y": "Fixation Position Y",
            "start": "Event Start Trial Time",
            "duration": "Event Duration",
        },
    ),
    Layout(
        "Gazepoint",
        {
            "stimulus": "MEDIA_NAME",
            "trial": "MEDIA_ID",
            "x": "FPOGX",
            "y": "FPOGY",
            "start": "FPOGS",
            "duration": "FPOGD",
            "fixation_id": "FPOGID",
            "valid": "FPOGV",
        },
        on_screen=True,
        in_fractions=True,
        start_unit="s",
        duration_unit="s",
        samples="running",
        path=_VIEWER_IN_NAME,
    ),
    Layout(
        "Pupil Labs",
        {
            "x": "norm_pos_x",
            "y": "norm_pos_y",
            "start": "start_timestamp",
            "duration": "duration",
            "fixation_id": "fixation_id|id",
            "valid": "on_surf|on_srf",
        },
        needs=("valid", "fixation_id"),  # with no surface, positions are in the head camera's view
        in_fractions=True,
        y_upwards=True,
        start_unit="s",
        path=_PUPIL_FOLDER + r"fixations_on_surface_(?P<stimulus>[^/]+?)\.\w+(?:\.gz)?",
    ),
    Layout(
        "Pupil Labs",
        _PUPIL_CLOUD
        | {
            "x": "fixation x [normalized]",
            "y": "fixation y [normalized]",
            "valid": "fixation detected on surface",
        },
        needs=("valid",),
        in_fractions=True,
    ),
    Layout(
        "Pupil Labs",
        _PUPIL_CLOUD
        | {"x": "fixation x", "y": "fixation y", "valid": "fixation detected in reference image"},
        needs=("valid",),
    ),
)

# What the trackers' programs write beside their fixations, by the file's name in lower case.
COMPANIONS = (
    *("*-event-data.*", "*-aoi-data.*", "*samples.txt", "data_summary*", "currentaoistatistics*"),
    *("export_info.*", "*_positions*", "*_timestamps.*", "surface_*", "*_report.csv", "gaze.csv"),
    *("blinks.csv", "annotations.csv", "marker_detections.*", "sections.csv", "enrichment_info.*"),
    *("user_info.csv", "info.csv", "aoi_metrics.csv", "aoi_fixations.csv", "imu.csv"),
)
# Of two exports of one recording, the ending of the one to pass over, and of the one to read.
TWINS = {"_all_gaze.csv": "_fixations.csv", "-Fixation-Data.tsv": "-All-Data.tsv"}
