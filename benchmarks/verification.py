"""Measure how often `Recognizer.verify` accepts a clip for its own gloss, and for each gloss of another sign.

python benchmarks/verification.py LABELLED_DATA [--checkpoint FILE]
"""

import argparse
from pathlib import Path

import numpy as np
from confidence import embed_clips

import slrpipe
from slrpipe.inference.recognizer import VERIFICATION_THRESHOLD
from slrpipe.models.classifier import Classifier
from slrpipe.models.scoring import compute_similarities
from slrpipe.models.synonyms import SynonymIndex


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled_data", type=Path)
    parser.add_argument("--checkpoint", type=Path)
    arguments = parser.parse_args()
    recognizer = slrpipe.Recognizer(arguments.checkpoint)
    clips, metadata = embed_clips(arguments.labelled_data, recognizer), recognizer.checkpoint.metadata
    scores = compute_similarities(Classifier(recognizer.checkpoint)(clips.embeddings), metadata.network)
    synonyms = SynonymIndex(metadata.synonyms, metadata.glosses)
    scores = np.stack([scores[:, synonyms.get_mask(index)].max(1) for index in range(len(metadata.glosses))], 1)
    is_own_gloss = clips.glosses[:, None] == np.array(metadata.glosses)
    is_other_sign = ~synonyms.get_mask(is_own_gloss.argmax(1))
    print("threshold", f"own gloss ({is_own_gloss.sum():,} clips)", "other signs", sep="\t")
    for threshold in (0.15, VERIFICATION_THRESHOLD, 0.3, 0.4):
        rates = (f"{(scores[pairs] >= threshold).mean():.2%}" for pairs in (is_own_gloss, is_other_sign))
        print(threshold, *rates, sep="\t")


if __name__ == "__main__":
    main()
