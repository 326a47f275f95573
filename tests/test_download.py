"""`hvna download`, against a server on this machine with miniatures of the authors' files."""

import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from hvna.data.public import download
from hvna.data.public.studies import HERE, STUDIES
from hvna.io import InputError, files_under
from tests.helpers import ROOT, hvna, run_stages

IMAGE = "grayscale_11_opensource.jpg"  # that of question 008


def write_interiors(folder):
    (folder / "data_images/images").mkdir(parents=True)
    Image.new("L", (1024, 768)).save(folder / "data_images/images" / IMAGE)
    trial = {"subj": "XQZ", "image_name": IMAGE, "target_found": 1}
    trial |= {"target_rect": np.uint16([229, 560, 301, 632]), "dur": np.uint16([900, 130, 244])}
    trial |= {"x": [600.0, 508.6, 368.4], "y": [700.0, 435, 339.6], "t": [1000, 2000, 2165]}
    only_forced = trial | {key: trial[key][0] for key in ("x", "y", "t", "dur")}
    savemat(folder / "info_per_subj_12.mat", {"info_per_subj": [trial, only_forced]})


def write_taskvis(folder):
    title = "RecordingTimestamp\tFixationIndex\tFixationPointX (MCSpx)\tFixationPointY (MCSpx)"
    texts = {
        "images.txt": "imageID\tfilename\n4\tchart.png",
        "tasks.txt": "imageID\ttask\tquestion\n3\tA\tNot shown?\n4\tA\tWhen?\n4\tB\tWhere?",
        "tasktypes.txt": "user\t3\t4\nP02\tA\tB\n",
        "answers.txt": "user\t3\t4\nP02\t1\t0\n",
        "fixations/rec_p02_fix_4.tsv": f"{title}\n163\t1\t564\t136\nDuration\t32502",
        "images/chart.png": "its bytes are kept as they are",
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(f"{text}\n", newline="\r\n")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """In a study folder. It records what it is `asked` for, and cuts off what is in `cut`."""
    for name, write in (("interiors", write_interiors), ("taskvis", write_taskvis)):
        write(folder := tmp_path / "host" / STUDIES[name].source)
        lines = (
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n"
            for path in files_under(folder)
        )
        (tmp_path / f"{name}.sha256").write_text("".join(lines))
    monkeypatch.setattr(download, "HERE", tmp_path)
    shutil.copytree(ROOT / "studies", tmp_path / "study/studies")
    shutil.copy(ROOT / "params.yaml", tmp_path / "study")
    monkeypatch.chdir(tmp_path / "study")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.asked.append(Path(self.path).name)

        def copyfile(self, source, target):
            if is_cut := (name := Path(self.path).name) in self.server.cut:
                self.server.cut.remove(name)
            target.write(source.read(9 if is_cut else -1))

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=tmp_path / "host")
    ) as host:
        host.asked, host.cut = [], []
        host.get = partial(hvna, "download", "--mirror", f"http://127.0.0.1:{host.server_port}")
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


def lines(path):
    return Path("data/raw", path).read_text().splitlines()[1:]


def test_interiors_by_hand_and_no_initials_are_kept(server):
    output = server.get("interiors").output
    assert lines("interiors/gaze/fixations.csv") == [
        "008,P12,507.6,434.0,130,0,1",
        "008,P12,367.4,338.6,244,165,1",
    ]
    assert lines("interiors/areas.csv") == ["008,228,559,300,631"]
    assert all(words in output for words in ("Bujia", "Terms", "model-labelled"))
    assert not any(b"XQZ" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert not list(Path().rglob("*.mat"))


def test_taskvis_by_hand(server):
    assert "Polatsek" in server.get("taskvis").output
    assert lines("taskvis/gaze/fixations.csv") == ["4B,P02,564,136,163,0"]
    assert lines("taskvis/questions/questions.csv") == ["4A,chart.png,When?", "4B,chart.png,Where?"]
    assert [path.name for path in Path("data/raw").iterdir()] == ["taskvis"]


def test_a_file_that_comes_cut_off_is_named_and_fetched_again(server):
    server.cut.append("chart.png")
    assert "Fetching chart.png again" in server.get("taskvis").output
    assert Path("data/raw/taskvis/images/chart.png").read_text().startswith("its bytes are kept")


def test_a_failed_download_cannot_be_run_and_goes_on_from_where_it_was(server):
    server.cut += ["tasks.txt"] * 3
    failed = server.get("taskvis")
    assert failed.exit_code == 1
    assert "tasks.txt could not be fetched" in failed.output
    with pytest.raises(InputError, match="hvna download taskvis"):
        run_stages("study=taskvis", only=[])
    server.asked.clear()
    assert server.get("taskvis").exit_code == 0
    assert server.asked == ["tasks.txt"]


@pytest.mark.parametrize("name", ["images/chart.png", "gaze/fixations.csv"])
def test_an_altered_file_is_named_replaced_and_not_lost(server, name):
    server.get("taskvis")
    whole = (path := Path("data/raw/taskvis", name)).read_bytes()
    path.write_text("mine")
    assert f"{path} is cut off or altered" in server.get("taskvis").output
    assert path.read_bytes() == whole
    assert [one.read_text() for one in Path("data/raw/taskvis-altered").iterdir()] == ["mine"]


def test_a_host_that_serves_other_bytes_is_refused(server, tmp_path):
    (tmp_path / "host" / STUDIES["taskvis"].source / "images/chart.png").write_text("other")
    assert "cut off or altered" in server.get("taskvis").output
    assert not list(Path("data/raw/taskvis").rglob("*.*"))


def test_a_host_that_does_not_answer_gets_one_clear_message(server):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    output = hvna("download", "taskvis", "--mirror", f"http://127.0.0.1:{port}").output
    assert output.count("Connection refused") == 1


def test_every_image_that_interiors_asks_about_is_listed():
    listed = (HERE / "interiors.sha256").read_text()
    images = pd.read_csv(HERE / "interiors_questions.csv")["image"]
    assert sum(f"/{image}\n" in listed for image in images) == 134
