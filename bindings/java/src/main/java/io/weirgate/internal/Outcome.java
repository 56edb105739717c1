package io.weirgate.internal;

import io.weirgate.Decision;
import java.util.List;

/**
 * The answer to an HTTP request.
 *
 * @param hold null unless the request holds a slot, or how it ends matters
 * @param body the problem document of a refusal
 */
public record Outcome(Hold hold, List<Header> headers, String body, Decision decision) {
}
