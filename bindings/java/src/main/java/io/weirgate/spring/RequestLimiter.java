package io.weirgate.spring;

import io.weirgate.internal.Engine;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.springframework.http.HttpHeaders;
import org.springframework.http.MediaType;

/** Applies an engine to a request, for the filter and the annotations alike. Each of the beans may be null. */
record RequestLimiter(ProxySetting proxies, RateLimitAttributes attributes, RateLimitSkip skip,
        RefusalHandler refusals) {
    private static final String ATTRIBUTE = HttpDecision.class.getName();

    /** What the engines have decided about a request so far, or null if it has met none. */
    static HttpDecision latest(ServletRequest request) {
        return (HttpDecision) request.getAttribute(ATTRIBUTE);
    }

    /**
     * Decides, writes the headers, and either answers a refusal or waits out a leaky bucket's delay.
     *
     * @return null if the request is skipped, or has already passed this engine
     */
    HttpDecision admit(Engine engine, HttpServletRequest request, HttpServletResponse response) throws IOException {
        HttpDecision earlier = latest(request);
        if (earlier != null && earlier.madeBy(engine) != null || skip != null && skip.skips(request)) {
            return null;
        }
        Map<String, ?> given = attributes == null || !engine.enabled() ? null : attributes.of(request);
        RequestReader reader = new RequestReader(request, given == null ? Map.of() : given, proxies.isOpen());
        HttpDecision decided = engine.admit(reader, earlier);
        request.setAttribute(ATTRIBUTE, decided);
        writeHeaders(decided, earlier == null, response);
        if (!decided.allowed()) {
            refuse(decided, request, response);
        } else if (decided.waitMs() > 0) {
            waitOutDelay(decided);
        }
        return decided;
    }

    private static void writeHeaders(HttpDecision decided, boolean first, HttpServletResponse response) {
        decided.eachHeader((name, value) -> {
            if (!HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS.equals(name)) {
                response.setHeader(name, value);
            } else if (first || !response.getHeaders(name).contains(value)) {
                // The application may expose headers of its own.
                response.addHeader(name, value);
            }
        });
    }

    private void refuse(HttpDecision decided, HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        CompletionReporter.abandon(decided);
        if (response.isCommitted()) {
            return;
        }
        response.setStatus(decided.decision().status());
        if (refusals != null) {
            refusals.refuse(request, response, decided.decision());
            return;
        }
        byte[] body = decided.body().getBytes(StandardCharsets.UTF_8);
        response.setContentType(MediaType.APPLICATION_PROBLEM_JSON_VALUE);
        response.setContentLength(body.length);
        response.getOutputStream().write(body);
    }

    /** Sleeps: to go on in an asynchronous dispatch would bypass the later filters that run once for each request. */
    private static void waitOutDelay(HttpDecision decided) throws InterruptedIOException {
        try {
            Thread.sleep(decided.waitMs());
        } catch (InterruptedException interrupted) {
            CompletionReporter.abandon(decided);
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("interrupted while waiting in a rate limit's queue");
        }
    }
}
