from freerun.cli.main import main

main(prog_name="freerun")
