"""The four additions of docs/architecture.md, as (file, old text, new text). None appends."""

ADDITIONS = {
    "metric": [
        (
            "hvna/metrics/maps.py",
            None,
            "def l1(machine, human):\n"
            "    ours, theirs = (cells.distribution for cells in paired(machine, human))\n"
            "    return np.abs(ours - theirs).sum(1)\n",
        ),
        ("hvna/metrics/__init__.py", "kl, rho", "kl, l1, rho"),
        (
            "hvna/metrics/__init__.py",
            "    ACCURACY,\n",
            'Metric(name="l1", function=l1, higher_is_better=False, main=True), ACCURACY,',
        ),
    ],
    "gaze format": [
        (
            "hvna/data/gaze/ours.py",
            None,
            "from hvna.data.gaze.exports import open_fixations\n"
            "def open_ours(folder, settings, questions):\n"
            "    return open_fixations(folder / 'fixations.csv', settings, questions)\n",
        ),
        (
            "hvna/data/gaze/formats.py",
            "FORMATS = {",
            'from hvna.data.gaze.ours import open_ours\nFORMATS = {"ours": GazeFormat(open_ours),',
        ),
    ],
    "family": [
        (
            "hvna/models/families.py",
            "FAMILIES = (",
            'FAMILIES = (Family(name="ViP-LLaVA",'
            ' architectures=("VipLlavaForConditionalGeneration",),'
            ' boxes=geometry.cropped, processor="LlavaProcessor"),',
        ),
    ],
    "method": [
        (
            "hvna/methods/weights.py",
            None,
            "def squared(model, samples, output, settings):\n"
            "    return [(i**2, words) for i, words in raw(model, samples, output, settings)]\n",
        ),
        (
            "hvna/methods/catalogue.py",
            "METHODS = {",
            'METHODS = {"squared": Method(weights.squared),',
        ),
    ],
}


def apply_edits(folder, edits):
    for name, old, new in edits:
        text = (folder / name).read_text() if (folder / name).exists() else ""
        assert old is None or old in text, f"{name} has no {old}"
        (folder / name).write_text(text + new if old is None else text.replace(old, new, 1))
