from deadreckon.console.cli.main import main

main()
