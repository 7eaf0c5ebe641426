from pillion_cli.main import main

main(prog_name="pillion")
