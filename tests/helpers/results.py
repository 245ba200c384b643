from slrpipe.models.backends import load_ensemble
from slrpipe.models.classifier import Classifier


def get_scores(ranking):
    return {prediction.gloss: prediction.score for prediction in ranking.predictions}


def compute_logits(checkpoint, clips):
    return Classifier(checkpoint)(load_ensemble(checkpoint, "cpu").compute_embeddings(clips))
