"""Count the clips of single signs that `recognize` rejects, by error code, and list them.

python benchmarks/rejection.py DIRECTORY...
"""

import sys
from collections import Counter

from timing import print_row

import slrpipe


def main(*directories: str) -> None:
    with slrpipe.Recognizer() as recognizer:
        results_by_directory = {name: list(recognizer.recognize_all(name, topk=1)) for name in directories}
    print_row("data", "clips", "rejected", "by code")
    rejected = []
    for directory, results in results_by_directory.items():
        rejected += (errors := [result for result in results if result.error])
        listing = ", ".join(f"{code} {count}" for code, count in Counter(error.code for error in errors).most_common())
        print_row(directory, f"{len(results):,}", f"{len(errors)} ({len(errors) / len(results):.1%})", listing)
    for result in rejected:
        print(f"{result.path}: {result.error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
