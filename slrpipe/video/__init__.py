"""Video decoding, frame sampling and encoding. It imports no submodule, so pose files load without PyAV or OpenCV."""
