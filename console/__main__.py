from deadreckon.console.main import main

main()
