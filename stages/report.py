"""The page, and figures and tables for a paper."""

from hvna.core.console import say
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.page.run_page import write_run_page
from stages.common import REPORTS, run


def main(params: Params, study: Study) -> None:
    write_run_page(REPORTS, raw_folder(params, study, "images"))
    say(f"Wrote {REPORTS / 'index.html'}, and figures beside it.")


if __name__ == "__main__":
    run(main)
