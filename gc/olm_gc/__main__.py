from olm_gc.cli.main import main

main()
