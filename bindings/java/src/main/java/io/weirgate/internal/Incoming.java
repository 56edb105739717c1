package io.weirgate.internal;

import java.util.List;
import java.util.Map;

/**
 * An HTTP request, as far as the policy {@link Needs} it.
 *
 * @param target the path and query, still percent-encoded
 * @param user the signed-in user, or null; a {@code user} among the attributes wins
 */
public record Incoming(String method, String target, String peer, List<Header> headers, String user,
        Map<String, ?> attributes) {
}
