/** The bridge to the engine. It is not part of the API, and may change in any release. */
package io.weirgate.internal;
