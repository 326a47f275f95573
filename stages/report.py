"""The page, and figures and tables for a paper."""

from hvna.io import say
from hvna.pipeline.paths import REPORTS
from hvna.pipeline.stage import Workspace, run
from hvna.report.page.run_page import write_run_page


def main(workspace: Workspace) -> None:
    write_run_page(REPORTS, workspace.raw("images"))
    say(f"Wrote {REPORTS / 'index.html'}, and figures beside it.")


if __name__ == "__main__":
    run(main)
