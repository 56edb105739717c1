import io.weirgate.Admission;
import io.weirgate.Decision;
import io.weirgate.Limiter;
import io.weirgate.Outcome;
import io.weirgate.RequestHead;
import io.weirgate.RequestLimiter;
import io.weirgate.ResponseHeaders;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Puts each visit through the Java package: half as plain checks, and half as HTTP requests. */
final class Calls {
    private record Visit(String name, String tier, String peer, String method, String target) implements RequestHead {
        @Override
        public List<String> header(String header) {
            return header.equals("host") ? List.of("shop.example") : List.of();
        }
    }

    private record Response(Map<String, String> headers) implements ResponseHeaders {
        @Override
        public Collection<String> get(String name) {
            return headers.containsKey(name) ? List.of(headers.get(name)) : List.of();
        }

        @Override
        public void set(String name, String value) {
            headers.put(name, value);
        }

        @Override
        public void add(String name, String value) {
            headers.merge(name, value, (earlier, later) -> earlier + ", " + later);
        }
    }

    private Calls() {
    }

    public static void main(String[] args) throws IOException {
        Map<String, String> options = Map.of("policy", args[0], "store", args[1]);
        Limiter limiter = Limiter.of(options);
        RequestLimiter requests = RequestLimiter.of(options);
        List<String> lines = Files.readAllLines(Path.of(args[2]));
        int admitted = 0;
        for (int number = 0; number < lines.size(); number++) {
            String[] parts = lines.get(number).split(" ");
            Visit visit = new Visit(parts[0], parts[1], parts[2], parts[3], parts[4]);
            boolean allowed = switch (number % 4) {
                case 0 -> limiter.check(visit.name()).allowed();
                case 1 -> checkAndSettle(limiter, visit);
                case 2 -> respond(requests.admit(visit, Map.of("user", visit.name(), "tier", visit.tier()), null));
                default -> respond(requests.admitAsync(visit, Map.of(), null).join());
            };
            admitted += allowed ? 1 : 0;
        }
        System.out.println(admitted + " " + (lines.size() - admitted));
    }

    private static boolean checkAndSettle(Limiter limiter, Visit visit) {
        Decision decision = limiter.check(Map.of("user", visit.name(), "tier", visit.tier(), "ip", visit.peer(),
                "method", visit.method(), "path", visit.target()));
        decision.ticket().ifPresent(ticket -> limiter.settle(ticket, Map.of("status", 401, "tokens", 300)));
        return decision.allowed();
    }

    private static boolean respond(Admission admission) {
        Response response = new Response(new HashMap<>());
        admission.writeHeaders(response);
        if (!admission.allowed()) {
            admission.refuse(response);
            return false;
        }
        admission.finish(Outcome.of(200));
        return true;
    }
}
