"""Running the command line, and small files for it."""

from click.testing import CliRunner

from margent._cli.main import main
from margent._formats.options import ReadingOptions
from margent._tasks.options import TagOptions
from margent._tasks.registry import TASKS

CLEAN = "# SYM O\n#tag NN B\ncafé NN I\n\nGo VB O\n"
CONLLU = """# text = Vámonos ya
1-2\tVámonos\t_\t_\t_\t_\t_\t_\t_\t_
1\tVamos\tir\tVERB\tv\t_\t0\troot\t_\t_
2\tnos\tyo\tPRON\tp\t_\t1\tobj\t_\t_
2.1\tnada\t_\t_\t_\t_\t_\t_\t_\t_
3\t# ya\tya\tADV\ta\t_\t1\tadvmod\t_\t_

"""
TRAIN = "The DT B-NP\ndog NN I-NP\nbarks VB O\n\nCats NN B-NP\nsleep VB O\n\n" * 6


def run(line, stdin=None, status=0):
    result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def tagged(saved, path, **options):
    """The output of `margent tag` piece by piece, with errors as they are raised."""
    file = saved.open_file(str(path), ReadingOptions(), labelled=False)
    return TASKS[saved.kind].tag(saved, file, TagOptions(**options))
