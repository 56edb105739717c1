//! Attributes that come from verified credentials.
