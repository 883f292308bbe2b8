"""Files, compression, encodings and envelopes in; entries out."""
