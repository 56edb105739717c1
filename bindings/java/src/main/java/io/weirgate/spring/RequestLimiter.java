package io.weirgate.spring;

import io.weirgate.internal.Engine;
import io.weirgate.internal.HttpDecision;
import io.weirgate.internal.Refusal;
import io.weirgate.spring.RequestReader.Purpose;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.Map;
import org.springframework.http.HttpHeaders;

/** Applies an engine to a request, for the filter and the annotations alike. */
final class RequestLimiter {
    private static final String ATTRIBUTE = HttpDecision.class.getName();

    private final ProxySetting proxies;
    private final boolean hasPolicy;
    private final RateLimitAttributes attributes;
    private final RateLimitSkip skip;
    private final RefusalHandler refusals;
    private volatile Probes probes = Probes.NONE;

    /** Each of the last three may be null. */
    RequestLimiter(ProxySetting proxies, boolean hasPolicy, RateLimitAttributes attributes, RateLimitSkip skip,
            RefusalHandler refusals) {
        this.proxies = proxies;
        this.hasPolicy = hasPolicy;
        this.attributes = attributes;
        this.skip = skip;
        this.refusals = refusals;
    }

    void exempt(Probes found) {
        probes = found;
    }

    /** What the engines have decided about a request so far, or null if it has met none. */
    static HttpDecision latest(ServletRequest request) {
        return (HttpDecision) request.getAttribute(ATTRIBUTE);
    }

    /**
     * Decides a request, and {@linkplain #enforce enforces} that.
     *
     * @return null if the request is skipped, or has already passed this engine
     */
    HttpDecision admit(Engine engine, HttpServletRequest request, HttpServletResponse response) throws IOException {
        HttpDecision earlier = latest(request);
        if (earlier != null && earlier.madeBy(engine) != null || probes.covers(request) || skips(request)) {
            return null;
        }
        HttpDecision decided = engine.admit(reader(engine, request, Purpose.REQUEST), earlier, false);
        enforce(decided, request, response);
        return decided;
    }

    /**
     * Decides a request whose password is about to be checked, and leaves the response alone. Even a probe is.
     *
     * @return null if the request is skipped, or has already passed the filter
     */
    HttpDecision admitProvisionally(Engine engine, HttpServletRequest request) {
        boolean isLetOff = latest(request) != null || skips(request);
        Purpose purpose = hasPolicy ? Purpose.PASSWORD : Purpose.PASSWORD_AT_ANY_PATH;
        return isLetOff ? null : engine.admit(reader(engine, request, purpose), null, true);
    }

    private boolean skips(HttpServletRequest request) {
        return skip != null && skip.skips(request);
    }

    private RequestReader reader(Engine engine, HttpServletRequest request, Purpose purpose) {
        Map<String, ?> given = attributes == null || !engine.enabled() ? null : attributes.of(request);
        return new RequestReader(request, given == null ? Map.of() : given, proxies, purpose);
    }

    /** Writes the headers, and either answers a refusal or waits out a leaky bucket's delay. */
    void enforce(HttpDecision decided, HttpServletRequest request, HttpServletResponse response) throws IOException {
        request.setAttribute(ATTRIBUTE, decided);
        writeHeaders(decided, response);
        if (!decided.allowed()) {
            refuse(decided, request, response);
        } else if (decided.waitMs() > 0) {
            waitOutDelay(decided);
        }
    }

    private static void writeHeaders(HttpDecision decided, HttpServletResponse response) {
        decided.eachHeader((name, value) -> {
            if (!HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS.equals(name)) {
                response.setHeader(name, value);
            } else if (decided.isFirst() || !response.getHeaders(name).contains(value)) {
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
        Refusal refusal = decided.refusal(request.getHeader(HttpHeaders.ACCEPT), request.getHeader(HttpHeaders.ORIGIN));
        response.setStatus(refusal.status());
        boolean hasOwnCors = response.containsHeader(HttpHeaders.ACCESS_CONTROL_ALLOW_ORIGIN);
        for (int index = 0; index < refusal.headers().length; index += 2) {
            String name = refusal.headers()[index];
            boolean isApplications = name.startsWith("Access-Control-Allow-") && hasOwnCors
                    || name.equals(HttpHeaders.CONTENT_TYPE) && refusals != null;
            if (!isApplications) {
                response.addHeader(name, refusal.headers()[index + 1]);
            }
        }
        if (refusals != null) {
            refusals.refuse(request, response, decided.decision());
        } else {
            response.setContentLength(refusal.body().length);
            response.getOutputStream().write(refusal.body());
        }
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
