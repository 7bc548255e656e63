#!/usr/bin/python3
"""Prints a line for each config in a list: a JSON Schema's first complaint, or "accepted".

usage: judge_configs.py SCHEMA CONFIGS
It runs on Debian's own Python, which is the one that has python3-jsonschema.
"""

import json
import sys
from pathlib import Path

from jsonschema.validators import validator_for

schema, configs = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
validator = validator_for(schema)
validator.check_schema(schema)
for config in configs:
    complaints = (repr(error.message) for error in validator(schema).iter_errors(config))
    print(next(complaints, "accepted"))
