package io.weirgate.spring;

import io.weirgate.internal.Header;
import io.weirgate.internal.Incoming;
import io.weirgate.internal.Needs;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.security.Principal;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * Reads from a request only what the policy needs.
 *
 * @param openProxy whether the server believes any client's forwarding headers
 */
record RequestReader(HttpServletRequest request, Map<String, ?> attributes, boolean openProxy)
        implements Function<Needs, Incoming> {

    @Override
    public Incoming apply(Needs needs) {
        // Wrappers hide forwarding headers, and let X-Forwarded-Prefix move a path out of its rule.
        HttpServletRequest sent = request;
        while (sent instanceof HttpServletRequestWrapper wrapper) {
            sent = (HttpServletRequest) wrapper.getRequest();
        }
        boolean ignoresServer = needs.ownProxies() || openProxy;
        Arrival arrival = ignoresServer ? (Arrival) sent.getAttribute(Arrival.ATTRIBUTE) : null;
        String peer = arrival != null ? arrival.peer() : (ignoresServer ? sent : request).getRemoteAddr();
        return new Incoming(
                needs.method() ? request.getMethod() : "",
                needs.target() ? target(sent) : "",
                peer == null ? "" : peer,
                headers(needs.headers(), sent, arrival),
                needs.user() && attributes.get("user") == null ? signedInUser() : null,
                attributes);
    }

    private static String target(HttpServletRequest sent) {
        String query = sent.getQueryString();
        return query == null ? sent.getRequestURI() : sent.getRequestURI() + '?' + query;
    }

    private static List<Header> headers(List<String> names, HttpServletRequest sent, Arrival arrival) {
        List<Header> headers = new ArrayList<>();
        for (String name : names) {
            boolean rewritten = arrival != null && name.equalsIgnoreCase(arrival.header());
            for (String value : rewritten ? arrival.values() : Collections.list(sent.getHeaders(name))) {
                headers.add(new Header(name, value));
            }
        }
        return headers;
    }

    private String signedInUser() {
        Principal principal = request.getUserPrincipal();
        return principal == null ? null : principal.getName();
    }
}
