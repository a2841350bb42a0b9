from roost.cli import main

main(prog_name="roost")
