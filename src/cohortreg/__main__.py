from cohortreg.cli import main

main()
