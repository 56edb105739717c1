//! The native part of the Java package.
