import sys,shutil; print(shutil.copy(*sys.argv[1:]))
