langs = ["es", "eu"]
nbReplicas = 1
templatesExperiments = [
    {"mode": "tsv", "expName": "tagger", "template": "templates/tagger", "arguments": "-n 2"},
]
