package io.weirgate.internal;

/**
 * A decision as the engine returns it. Only an HTTP request has the fields after {@code encoded}.
 *
 * @param encoded the whole decision, in a form that only the engine reads
 * @param waitMs the part of {@code delayMs} that the latest engine asks for
 * @param headers each name and each value on a line of its own, or null
 * @param body the problem document of a refusal, or null
 * @param hold the handle of a {@link Hold}, or 0
 */
record RawDecision(int status, boolean degraded, long delayMs, byte[] encoded, long waitMs, String headers,
        String body, long hold, boolean countsBytes) {
}
