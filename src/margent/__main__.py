"""``python -m margent``"""

from margent._cli.main import main

main(prog_name="margent")
