import sys

overrides = dict(word.split("=") for word in sys.argv[1:])
with open("trace/starts", "a") as starts:
    print(f"train:{overrides['dataset']}", file=starts)
print(overrides["lr"], overrides["layers"])
