//! Rate limits over HTTP: response headers, the refusal body and the tower layer.
