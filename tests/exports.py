"""One small invented recording, as each eye tracker's program would export it."""

import gzip
import json

import numpy as np
import pandas as pd

SIZE = (640, 480)
QUESTIONS = pd.DataFrame({"question_id": ["7", "3"], "image_id": ["kitchen", "garden"]})
_rng = np.random.default_rng(0)
TRUTH = pd.DataFrame(
    [
        (question_id, viewer, *_rng.integers((20, 20, 90), (620, 460, 400)).tolist(), 450 * at)
        for viewer in ("P1", "P2")
        for question_id in ("7", "3")
        for at in range(4)
    ],
    columns=["question_id", "viewer", "x", "y", "duration", "start"],
)
IMAGE_OF = dict(QUESTIONS.to_numpy().tolist())


def write(path, lines, delimiter="\t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (line if isinstance(line, str) else delimiter.join(map(str, line)) for line in lines)
    path.write_text("\n".join(rows) + "\n", "utf-8")


def recordings():
    """Each viewer's fixations, numbered and timed through the whole recording."""
    for viewer, rows in TRUTH.groupby("viewer"):
        trial = np.arange(8) // 4
        rows = rows.assign(trial=trial, id=range(1, 9), time=rows["start"] + 5000 * (trial + 1))
        yield viewer, list(rows.itertuples())


def pro_lab(folder, per_ms=1, time="Recording timestamp [ms]"):
    """A row per sample. The image was shown twice its size, away from the screen's centre."""
    lines = [
        f"{time}\tParticipant name\tRecording name\tPresented Stimulus name\t"
        "Presented Media width [px]\tPresented Media height [px]\t"
        "Presented Media position X [DACS px]\tPresented Media position Y [DACS px]\t"
        "Eye movement type\tEye movement event duration [ms]\tEye movement type index\t"
        "Fixation point X [DACS px]\tFixation point Y [DACS px]"
    ]
    for viewer, rows in recordings():
        calibration = ["Eyetracker Calibration", "", "", "", "", "Fixation", 90, 99, 960, 540]
        lines.append([0, viewer, "r", *calibration])
        for one in rows:
            shown = [viewer, "r", IMAGE_OF[one.question_id], 1280, 960, 100, 60]
            event = ["Fixation", one.duration, one.id, 100 + 2 * one.x, 60 + 2 * one.y]
            lines += [[(one.time + at) * per_ms, *shown, *event] for at in range(0, 90, 40)]
            lines.append(
                [(one.time + one.duration) * per_ms, *shown, "Saccade", 30, one.id, "", ""]
            )
    write(folder / "export.tsv", lines)


def studio_3(folder):
    header = "RecordingTimestamp\tFixationIndex\tGazeEventDuration\tFixationPointX (MCSpx)"
    for viewer, rows in recordings():
        for trial in (rows[:4], rows[4:]):
            lines = [[one.time, one.id, one.duration, one.x, one.y] for one in trial]
            path = folder / f"rec_{viewer}_fix_{trial[0].question_id}.tsv"
            write(path, [f"{header}\tFixationPointY (MCSpx)", *lines, "Duration\t2400"])
    return {"files": "rec_{viewer}_fix_{question_id}.tsv"}


def studio_2(folder):
    header = "FixationIndex\tTimestamp\tFixationDuration\tStimuliName\tMappedFixationPointX"
    for viewer, rows in recordings():
        lines = [
            [one.id, one.time, one.duration, f"{IMAGE_OF[one.question_id]}.jpg", one.x, one.y, ""]
            for one in rows
        ]
        above = ["Data properties:", "", f"Participant:\t {viewer}", ""]
        write(
            folder / f"{viewer}-All-Data.tsv", [*above, f"{header}\tMappedFixationPointY\t", *lines]
        )
        write(folder / f"{viewer}-Event-Data.tsv", ["Timestamp\tEvent", "0\tScreenRecStarted"])


def eyelink_asc(folder):
    """Both eyes, with the image in the middle of a larger screen after a fixation cross."""
    for viewer, rows in recordings():
        lines = [
            "** TYPE: EDF_FILE BINARY EVENT SAMPLE TAGGED",
            "MSG\t0 DISPLAY_COORDS 0 0 1023 767",
        ]
        for one in rows:
            if not one.start:
                image = f"../images/{IMAGE_OF[one.question_id]}.png"
                lines.append(f"MSG\t{one.time - 500} TRIALID {one.trial}")
                lines.append(
                    f"EFIX R   {one.time - 400}\t{one.time - 101}\t300\t 512.0\t 384.0\t 9"
                )
                lines.append(f"MSG\t{one.time + 6} 6 !V IMGLOAD CENTER {image} 512 384")
            times = f"{one.time}\t{one.time + one.duration - 1}\t{one.duration}"
            lines.append(f"{one.time}\t 1.0\t 2.0\t 900.0\t...")
            lines += [
                f"EFIX {eye}   {times}\t {one.x + 192}.0\t {one.y + 144}.0\t 9" for eye in "LR"
            ]
            lines += [f"MSG\t{one.time + 900} TRIAL_RESULT 0"] * (one.id % 4 == 0)
        write(folder / f"{viewer}.asc", lines)


def eyelink_report(folder):
    lines = ["RECORDING_SESSION_LABEL\tTRIAL_INDEX\titem\tCURRENT_FIX_START\tCURRENT_FIX_DURATION"]
    lines[0] += "\tCURRENT_FIX_X\tCURRENT_FIX_Y"
    for viewer, rows in recordings():
        lines += [
            [viewer, f.trial + 1, f.question_id, f.start, f.duration, f"{f.x},00", f"{f.y},00"]
            for f in rows
        ]
    write(folder / "report.xls", lines)


def smi_events(folder):
    for viewer, rows in recordings():
        lines = ["[BeGaze]", f"Subject:\t{viewer}", "", "Table Header for Fixations:"]
        lines += ["Event Type\tTrial\tNumber\tStart\tEnd\tDuration\tLocation X\tLocation Y", ""]
        lines += ["Table Header for Blinks:", "Event Type\tTrial\tNumber\tStart\tEnd\tDuration", ""]
        for one in rows:
            times = [1000 * one.time, 1000 * (one.time + one.duration), 1000 * one.duration]
            message = f"# Message: {IMAGE_OF[one.question_id]}.jpg"
            lines += [["UserEvent", one.trial + 1, 1, times[0], message]] * (not one.start)
            lines += [[f"Fixation {e}", one.trial + 1, one.id, *times, one.x, one.y] for e in "LR"]
            lines.append(["Blink L", one.trial + 1, one.id, *times])
        write(folder / f"run {viewer[1]} Events.txt", lines)


def smi_statistics(folder):
    lines = ["Stimulus\tParticipant\tCategory\tEye L/R\tEvent Start Trial Time [ms]"]
    lines[0] += "\tEvent Duration [ms]\tFixation Position X [px]\tFixation Position Y [px]"
    for one in TRUTH.itertuples():
        trial = [f"{one.question_id}.jpg", one.viewer]
        lines.append([*trial, "Fixation", "Right", one.start, one.duration, one.x, one.y])
        lines.append([*trial, "Saccade", "Right", one.start + one.duration, 30, "-", "-"])
    write(folder / "Event Statistics - Single.txt", lines)


def gazepoint(folder):
    """Every sample, with the fixation as far as it has got."""
    for viewer, rows in recordings():
        lines = ["MEDIA_ID,MEDIA_NAME,FPOGX,FPOGY,FPOGS,FPOGD,FPOGID,FPOGV,USER,"]
        for one in rows:
            media, place = [one.trial, one.question_id], [one.x / 640, one.y / 480]
            for point, time, valid in (
                ([0.5, 0.5], 16, 1),
                (place, one.duration, 1),
                ([0, 0], 9, 0),
            ):
                lines.append([*media, *point, one.start / 1e3, time / 1e3, one.id, valid, "", ""])
        write(folder / f"{viewer}_all_gaze.csv", lines, ",")
    write(folder / "Data_Summary_export.csv", ["Gazepoint Analysis,v7"])


def pupil_core(folder):
    header = "world_index,fixation_id,start_timestamp,duration,norm_pos_x,norm_pos_y,on_surf"
    for viewer, rows in recordings():
        export = folder / viewer / "exports/000"
        write(export / "fixations.csv", ["id,duration,norm_pos_x,norm_pos_y", "1,200,0.5,0.5"])
        for trial in (rows[:4], rows[4:]):
            lines = [
                [0, f.id, f.time / 1e3, f.duration, (f.x + off) / 640, 1 - f.y / 480, True]
                for f in trial
                for off in (-2, 2)
            ]
            path = export / f"surfaces/fixations_on_surface_{trial[0].question_id}.csv"
            write(path, [header, *lines, [0, 99, 99, 200, 3.5, 0.5, False]], ",")


def pupil_cloud(folder):
    header = "recording id,fixation id,start timestamp [ns],duration [ms],"
    header += "fixation detected on surface,fixation x [normalized],fixation y [normalized]"
    for question_id, rows in TRUTH.groupby("question_id"):
        lines = [
            [f.viewer, f.Index, f.start * 10**6, f.duration, True, f.x / 640, f.y / 480]
            for f in rows.itertuples()
        ]
        write(folder / question_id / "fixations.csv", [header, *lines], ",")
    return {"files": "{question_id}/fixations.csv"}


def event_table(folder):
    saccades = TRUTH.assign(kind="saccade", x=TRUTH["x"] + 9)
    rows = pd.concat([TRUTH.assign(kind="fixation"), saccades]).sort_index(kind="stable")
    rows.rename(columns={"viewer": "Participant"}).to_csv(folder / "events.csv")


def psychopy(folder):
    rows = TRUTH.assign(x=TRUTH["x"] - 320, y=240 - TRUTH["y"])
    rows[["start", "duration"]] /= 1000
    rows.to_csv(folder / "f.csv", index=False)
    return {"origin": "centre", "time_unit": "s"}


def workbook(folder):
    with pd.ExcelWriter(folder / "gaze.xlsx") as book:
        pd.DataFrame({"Recorded in March": []}).to_excel(book, sheet_name="notes", index=False)
        for viewer, rows in TRUTH.groupby("viewer"):
            rows.to_excel(book, sheet_name=viewer, index=False, startrow=2)


def parquet(folder):
    TRUTH.astype({"x": "float32"}).set_index("question_id").to_parquet(folder / "f.parquet")


def gzipped(folder):
    (folder / "f.csv.gz").write_bytes(gzip.compress(TRUTH.to_csv(index=False).encode(), mtime=0))


def coco_search(folder):
    """Whose question ids are cup_7 and cup_3, and which has no starts."""
    records = [
        {"name": f"{question_id}.jpg", "subject": viewer, "task": "cup", "correct": 1}
        | {"X": rows["x"].tolist(), "Y": rows["y"].tolist(), "T": [*rows["duration"].tolist(), 99]}
        for (question_id, viewer), rows in TRUTH.groupby(["question_id", "viewer"])
    ]
    (folder / "fixations.json").write_text(json.dumps(records))


# Each writes into a folder, and returns the settings for what its files cannot say.
WRITERS = {
    writer.__name__: writer
    for writer in (
        *(pro_lab, studio_3, studio_2, eyelink_asc, eyelink_report, smi_events, smi_statistics),
        *(gazepoint, pupil_core, pupil_cloud, event_table, psychopy, workbook, parquet, gzipped),
    )
}
