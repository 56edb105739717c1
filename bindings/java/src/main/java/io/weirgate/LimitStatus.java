package io.weirgate;

/**
 * How one limit stands after a decision.
 *
 * @param name unique within the decision
 * @param rule the rule that it belongs to
 * @param limit the capacity after scaling: burst, count, queue or slots
 * @param remaining the whole units left
 * @param resetMs the time until it is whole again
 * @param shadow whether its rule only reports
 */
public record LimitStatus(String name, String rule, long limit, long remaining, long resetMs, boolean shadow) {
}
