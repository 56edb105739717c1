//! How busy the service is.
