from roost_client.cli import main

main(prog_name="roost")
