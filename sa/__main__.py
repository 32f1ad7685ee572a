from sa.cli.main import main

main()
