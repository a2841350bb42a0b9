"""Sent to the guest's own Python, of any version: `python3 -c THIS MARK ARGUMENTS`, with the program on stdin.

Each figure that the program shows becomes a line of stdout that begins with MARK.
"""

import sys

FORMATS = "lib/python3*/guest/kernels/formats.py"


def print_figures_on_show(mark: str) -> None:
    import base64
    import io
    import json
    import runpy
    from pathlib import Path

    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    def describe(figure: object) -> object:
        try:
            return runpy.run_path(str(next(Path("/.roost").glob(FORMATS))))["chart"](figure)
        except Exception:  # the picture must still be shown
            return None

    def show(*args: object, **options: object) -> None:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            png = io.BytesIO()
            figure.savefig(png, format="png")
            print(mark + json.dumps({"png": base64.b64encode(png.getvalue()).decode(), "figure": describe(figure)}))
        pyplot.close("all")

    pyplot.show = show


def main() -> None:
    mark, source = sys.argv.pop(1), sys.stdin.buffer.read()
    program = type(sys)("__main__")
    try:
        if b"matplotlib" in source:
            try:  # noqa: SIM105
                print_figures_on_show(mark)
            except ImportError:
                pass
        sys.modules["__main__"] = program
        exec(compile(source, "<code>", "exec"), vars(program))
    except Exception as error:
        ours = error.__traceback__
        theirs = ours.tb_next if ours else None
        sys.excepthook(type(error), error.with_traceback(theirs), theirs)
        sys.exit(1)


if __name__ == "__main__":
    main()
