"""The default estimator: MediaPipe's body and hand networks on OpenVINO, without MediaPipe."""
