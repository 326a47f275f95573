"""List the code of each stage."""

from hvna.io import exit_on_error
from hvna.pipeline.code import write_code_hashes

if __name__ == "__main__":
    with exit_on_error():
        write_code_hashes()
